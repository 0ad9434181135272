"""SQLAlchemy alone, over each driver."""

import asyncio
from contextlib import suppress

import cmdstat.sqlalchemy
from sqlalchemy import create_engine, exc, text
from sqlalchemy.ext.asyncio import create_async_engine


def work(connection):
    for product in connection.scalars(text("SELECT product_id FROM line WHERE cart = 1")):
        connection.execute(text("SELECT price FROM product WHERE id = :id"), {"id": product})
    connection.execute(text("UPDATE product SET name = :name"), {"name": "hunter"})
    with suppress(exc.IntegrityError), connection.begin_nested():
        connection.execution_options(no_parameters=True)
        connection.exec_driver_sql("INSERT INTO product VALUES (1)")
    connection.commit()
    connection.execute(text("INSERT INTO coupon VALUES (:code)"), [{"code": "hunter"}] * 2)
    with suppress(exc.IntegrityError):
        connection.commit()


async def work_async(engine):
    async with engine.connect() as connection:
        await connection.run_sync(work)
    await engine.dispose()


for driver in ("psycopg", "psycopg2"):
    engine = create_engine(f"postgresql+{driver}://")
    cmdstat.sqlalchemy.instrument(engine)
    cmdstat.sqlalchemy.instrument(engine.execution_options(logging_token="again"))
    with cmdstat.tags(job=driver), engine.connect() as connection:
        work(connection)

for driver in ("asyncpg", "psycopg_async"):
    engine = create_async_engine(f"postgresql+{driver}://")
    cmdstat.sqlalchemy.instrument(engine)
    with cmdstat.tags(job=driver):
        asyncio.run(work_async(engine))

with create_engine("sqlite://").connect() as connection:
    connection.execute(text("SELECT 'not instrumented'"))
