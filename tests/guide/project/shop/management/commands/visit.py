import logging

from django.core.management import BaseCommand
from django.test import Client


class Command(BaseCommand):
    help = "Plays visitors of the shop."

    def add_arguments(self, parser):
        parser.add_argument("visitors", type=int)

    def handle(self, *args, visitors, **options):
        logging.disable(logging.WARNING)
        client = Client()
        for visitor in range(1, visitors + 1):
            email = {"email": f"{visitor}@example.com"}
            client.get("/products/")
            client.get("/orders/", email)
            client.get(f"/orders/{visitor}/")
            if visitor % 4 == 1:
                client.post(f"/products/{visitor % 50}/buy/")
            if visitor % 50 == 0:
                client.post("/customers/", email)
