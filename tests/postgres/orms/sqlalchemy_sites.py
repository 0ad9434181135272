"""Runs SQLAlchemy's call sites, each under its name as application_name, and prints those names.

The argument is the driver: psycopg2 or psycopg.
"""

import sys
from collections.abc import Callable

import sqlalchemy as sa
from batches import Row, batches, ids
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Session, make_transient_to_detached, mapped_column


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "item"
    id = mapped_column(sa.BigInteger, primary_key=True)
    name = mapped_column(sa.Text)
    stock = mapped_column(sa.Integer)
    price = mapped_column(sa.Numeric(10, 2))
    active = mapped_column(sa.Boolean)
    seen = mapped_column(sa.DateTime(timezone=True))
    token = mapped_column(sa.Uuid)
    details = mapped_column(postgresql.JSONB(none_as_null=True))


table = Item.__table__
# Above the keys of the batches.
FIRST_GENERATED_ID = 1_000_000
engine = sa.create_engine(f"postgresql+{sys.argv[1]}://")
session = Session(engine)


def without_ids(rows: list[Row]) -> list[Row]:
    return [{name: value for name, value in row.items() if name != "id"} for row in rows]


def upsert(rows: list[Row]) -> None:
    insert = postgresql.insert(table).values(rows)
    changes = {"stock": insert.excluded.stock}
    session.execute(insert.on_conflict_do_update(index_elements=["id"], set_=changes))


def update_by_key(rows: list[Row]) -> None:
    session.execute(table.insert(), rows)
    session.execute(sa.update(Item), rows)


def join_values(rows: list[Row]) -> None:
    columns = sa.column("id", sa.Integer), sa.column("name", sa.Text)
    given = sa.values(*columns, name="given").data([(row["id"], row["name"]) for row in rows])
    session.execute(sa.select(Item).join(given, given.c.id == Item.id))


def change_some_columns(rows: list[Row]) -> None:
    for row in rows[:5]:
        item = Item(id=FIRST_GENERATED_ID, name=None, stock=None)
        make_transient_to_detached(item)
        session.add(item)
        item.name, item.stock = row["name"], row["stock"]
        session.flush()
        session.expunge(item)


def select_where(condition: object) -> None:
    session.execute(sa.select(Item).where(condition))


SITES: dict[str, Callable[[list[Row]], object]] = {
    "add_all": lambda rows: session.add_all(Item(**row) for row in rows),
    "add_all without keys": lambda rows: session.add_all(Item(**row) for row in without_ids(rows)),
    "executemany": lambda rows: session.execute(table.insert(), rows),
    "insert returning": lambda rows: session.execute(table.insert().returning(table.c.id), rows),
    "insert values": lambda rows: session.execute(table.insert().values(rows)),
    "upsert": upsert,
    "update by key": update_by_key,
    "update": lambda rows: session.execute(
        table.update().where(Item.id.in_(ids(rows))).values(without_ids(rows)[0])
    ),
    "update by cases": lambda rows: session.execute(
        table.update()
        .where(Item.id.in_(ids(rows)))
        .values(name=sa.case({row["id"]: row["name"] for row in rows}, value=Item.id))
    ),
    "in list": lambda rows: select_where(Item.id.in_(ids(rows))),
    "in list of pairs": lambda rows: select_where(
        sa.tuple_(Item.id, Item.name).in_([(row["id"], row["name"]) for row in rows])
    ),
    "any": lambda rows: select_where(Item.id == sa.any_(postgresql.array(ids(rows)))),
    "or of pairs": lambda rows: select_where(
        sa.or_(*[sa.and_(Item.id == key, Item.stock > -key) for key in ids(rows)])
    ),
    "union of rows": lambda rows: session.execute(
        sa.union_all(*[sa.select(sa.literal(key).label("id")) for key in ids(rows)])
    ),
    "join values": join_values,
    "delete": lambda rows: session.execute(table.delete().where(Item.id.in_(ids(rows)))),
    "changed columns": change_some_columns,
}

Base.metadata.create_all(engine)
session.execute(sa.text(f"ALTER SEQUENCE item_id_seq RESTART {FIRST_GENERATED_ID}"))
for name, site in SITES.items():
    session.execute(sa.text(f"SET application_name = '{name}'"))
    for rows in batches():
        site(rows)
        session.commit()
    print(name)
