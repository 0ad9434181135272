"""Runs Django's call sites, each under its name as application_name, and prints those names.

The argument is the driver: psycopg2, psycopg, or psycopg-bound for binding in the server.
"""

import sys
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import django
from batches import Row, batches, ids
from django.conf import settings
from django.db import connection, models, transaction
from django.db.models import Case, F, Q, Value, When

driver = sys.argv[1]
if driver == "psycopg2":
    # Django takes the newer driver if it can import that.
    sys.modules["psycopg"] = None  # type: ignore[assignment]
options = {"server_side_binding": True} if driver == "psycopg-bound" else {}
database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "OPTIONS": options}
settings.configure(DATABASES={"default": database})
django.setup()


class Item(models.Model):
    id = models.BigIntegerField(primary_key=True)
    name = models.TextField(null=True)
    stock = models.IntegerField(null=True)
    price = models.DecimalField(null=True, max_digits=10, decimal_places=2)
    active = models.BooleanField(null=True)
    seen = models.DateTimeField(null=True)
    token = models.UUIDField(null=True)
    details = models.JSONField(null=True)

    class Meta:
        app_label = "shop"


class Bin(models.Model):
    id = models.BigIntegerField(primary_key=True)
    stock = models.IntegerField(db_default=0)

    class Meta:
        app_label = "shop"


COLUMNS = ["name", "stock", "price", "active", "seen", "token", "details"]


def items(rows: list[Row]) -> list[Item]:
    return [Item(**row) for row in rows]


def any_of(terms: list[Any]) -> Any:
    return list(Item.objects.filter(reduce(or_, terms)))


def in_savepoint(rows: list[Row]) -> None:
    with transaction.atomic(), transaction.atomic():
        Item.objects.filter(id__in=ids(rows)).update(stock=F("stock") + len(rows))


def executemany(rows: list[Row]) -> None:
    with connection.cursor() as cursor:
        sql = "INSERT INTO shop_item (id, name, seen, price) VALUES (%s, %s, %s, %s)"
        cursor.executemany(sql, [(r["id"], r["name"], r["seen"], r["price"]) for r in rows])


def create_bins(rows: list[Row]) -> None:
    bins = [Bin(row["id"], row["stock"]) if row["stock"] else Bin(row["id"]) for row in rows]
    Bin.objects.bulk_create(bins)


SITES: dict[str, Callable[[list[Row]], object]] = {
    "create": lambda rows: [Item.objects.create(**row) for row in rows[:5]],
    # The row is new, so this is an UPDATE and then an INSERT.
    "save": lambda rows: [item.save() for item in items(rows[:5])],
    "bulk_create": lambda rows: Item.objects.bulk_create(items(rows)),
    "bulk_create in batches": lambda rows: Item.objects.bulk_create(items(rows), batch_size=7),
    "upsert": lambda rows: Item.objects.bulk_create(
        items(rows), update_conflicts=True, unique_fields=["id"], update_fields=COLUMNS
    ),
    "bulk_update": lambda rows: Item.objects.bulk_update(items(rows), COLUMNS),
    "update": lambda rows: Item.objects.filter(id__in=ids(rows)).update(
        **{column: rows[0][column] for column in COLUMNS}
    ),
    "update by cases": lambda rows: Item.objects.filter(id=0).update(
        stock=Case(*[When(id=key, then=Value(-key)) for key in ids(rows)], default=0)
    ),
    "in list": lambda rows: list(Item.objects.filter(id__in=ids(rows))[2 : 3 + len(rows)]),
    "in_bulk": lambda rows: Item.objects.in_bulk(ids(rows)),
    "or of pairs": lambda rows: any_of([Q(id=key, stock=-key) for key in ids(rows)]),
    "or of patterns": lambda rows: any_of([Q(name__icontains=key) for key in ids(rows)]),
    "iterator": lambda rows: list(Item.objects.filter(id__in=ids(rows)).iterator()),
    "delete": lambda rows: Item.objects.filter(id__in=ids(rows)).delete(),
    "savepoint": in_savepoint,
    "executemany": executemany,
    "server default": create_bins,
    "nullable filters": lambda rows: [
        Item.objects.filter(name=row["name"], stock=row["stock"]).exists() for row in rows[:5]
    ],
}

with connection.schema_editor() as editor:
    editor.create_model(Item)
    editor.create_model(Bin)
for name, site in SITES.items():
    connection.connection.cursor().execute(f"SET application_name = '{name}'")
    for rows in batches():
        site(rows)
    print(name)
