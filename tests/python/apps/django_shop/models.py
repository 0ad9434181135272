from django.db import models


class Product(models.Model):
    name = models.TextField()
    price = models.IntegerField()

    class Meta:
        db_table = "product"


class Line(models.Model):
    cart = models.IntegerField()
    product = models.ForeignKey(Product, models.DO_NOTHING)

    class Meta:
        db_table = "line"
