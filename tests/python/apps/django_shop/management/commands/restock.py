import contextlib

from django.core.management import BaseCommand
from django.db import OperationalError, connection, connections, transaction
from django_shop.models import Product
from psycopg import sql


class Command(BaseCommand):
    def handle(self, **options):
        # The connection opens within the block, whose end must take away this wrapper and no other.
        with connection.execute_wrapper(lambda execute, *args: execute(*args)):
            Product.objects.count()
        connection.close()
        Product.objects.count()

        with transaction.atomic(), connection.cursor() as cursor:
            cursor.callproc("length", ["hunter"])
            assert cursor.fetchone() == (6,)
            named = sql.SQL("SELECT name FROM {} WHERE name = {}")
            cursor.execute(named.format(sql.Identifier("product"), "hunter"))
            prices = ((9, product) for product in (1, 2))
            cursor.executemany("UPDATE product SET price = %s WHERE id = %s", prices)
            assert cursor.rowcount == 2
            transaction.set_rollback(True)

        with transaction.atomic("notes"), connections["notes"].cursor() as cursor:
            cursor.execute("CREATE TABLE notes (text)")
            with contextlib.suppress(OperationalError):
                cursor.execute("SELECT absent")
