from django.test import TestCase

from shop.models import Customer, Order, Product


class Orders(TestCase):
    def test_an_order_has_the_total_of_its_lines(self):
        order = Order.objects.create(customer=Customer.objects.create(email="a@example.com"))
        for price in range(8):
            order.lines.create(product=Product.objects.create(price=price, stock=1))
        self.assertEqual(self.client.get(f"/orders/{order.id}/").json(), {"total": 28})
