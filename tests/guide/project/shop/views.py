from django.db import IntegrityError, transaction
from django.db.models import F
from django.http import HttpResponse, JsonResponse
from django.urls import path

from shop.models import Customer, Order, Product


def history(request):
    customer = Customer.objects.get(email=request.GET["email"])
    orders = Order.objects.filter(customer=customer).order_by("-created_at")[:10]
    return JsonResponse({"orders": [order.id for order in orders]})


def detail(request, pk):
    order = Order.objects.select_related("customer").get(pk=pk)
    lines = order.lines.all()
    return JsonResponse({"total": sum(line.product.price * line.quantity for line in lines)})


def catalogue(request):
    products = Product.objects.filter(stock__gt=0).order_by("name")[:20]
    return JsonResponse({"names": [product.name for product in products]})


@transaction.atomic
def buy(request, pk):
    Product.objects.filter(pk=pk).update(stock=F("stock") - 1)
    Order.objects.create(customer_id=1).lines.create(product_id=pk)
    return HttpResponse()


def sign_up(request):
    try:
        Customer.objects.create(name="New", email=request.POST["email"])
    except IntegrityError:
        return HttpResponse(status=409)
    return HttpResponse()


urlpatterns = [
    path("orders/", history),
    path("orders/<int:pk>/", detail),
    path("products/", catalogue),
    path("products/<int:pk>/buy/", buy),
    path("customers/", sign_up),
]
