import contextlib
import tempfile

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import IntegrityError, connection, transaction
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import path, re_path
from django.utils.decorators import sync_and_async_middleware

from django_shop.models import Line, Product


def run(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values)


@sync_and_async_middleware
def find_visitor(get_response):
    def serve(request):
        run("SELECT %s AS visitor", "hunter")
        return get_response(request)

    async def serve_async(request):
        await sync_to_async(run)("SELECT %s AS visitor", "hunter")
        return await get_response(request)

    return serve_async if iscoroutinefunction(get_response) else serve


def prices(cart):
    for line in Line.objects.filter(cart=cart).order_by("product_id"):
        yield line.product.price


async def async_prices(cart):
    async for line in Line.objects.filter(cart=cart).order_by("product_id"):
        yield (await Product.objects.aget(id=line.product_id)).price


def total(request, cart):
    return HttpResponse(str(sum(prices(cart))))


async def async_total(request, cart):
    return HttpResponse(str(sum([price async for price in async_prices(cart)])))


def stream(request):
    return StreamingHttpResponse((async_prices if isinstance(request, ASGIRequest) else prices)(1))


def file(request):
    receipt = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    receipt.write(b"a receipt")
    receipt.seek(0)
    return FileResponse(receipt)


def order(request):
    with transaction.atomic():
        pass  # No statement, so the driver sends no COMMIT.
    with transaction.atomic():
        Product.objects.update(name="hunter")
        with contextlib.suppress(IntegrityError), transaction.atomic():
            Product.objects.create(id=1, name="hunter", price=1)
    return HttpResponse()


@transaction.atomic
def coupon(request):
    run("INSERT INTO coupon VALUES (%s), (%s)", "hunter", "hunter")
    return HttpResponse()


urlpatterns = [
    path("carts/<int:cart>/", total),
    re_path(r"^old/(?P<cart>[0-9]+)\.json$", total),
    path("async/<int:cart>/", async_total),
    path("stream/", stream),
    path("file/", file),
    path("order/", order),
    path("coupon/", coupon),
]
