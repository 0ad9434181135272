from django.db import models


class Record(models.Model):
    id = models.BigAutoField(primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True


class Customer(Record):
    name = models.TextField()
    email = models.TextField(unique=True)


class Product(Record):
    name = models.TextField()
    price = models.IntegerField()
    stock = models.IntegerField()


class Order(Record):
    customer = models.ForeignKey(Customer, models.CASCADE, db_index=False)
    status = models.TextField(default="open")

    class Meta:
        indexes = (models.Index(fields=["customer"], name="order_customer"),)


class Line(Record):
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.IntegerField(default=1)
