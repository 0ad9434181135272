"""Waits for a lock, then idles in a transaction, and then with its connection closed. Each line
on standard input ends a wait. It sends its bind values."""

import asyncio
import contextlib
import sys

import asyncpg
import cmdstat.asyncpg
import cmdstat.psycopg
import cmdstat.sqlalchemy
import psycopg
import sqlalchemy


async def with_asyncpg():
    cmdstat.asyncpg.instrument()
    connection = await asyncpg.connect()
    async with connection.transaction():
        await connection.fetch("SELECT price FROM product WHERE name = $1", "asyncpg")
        input()
    await connection.close()
    input()


async def with_psycopg():
    cmdstat.psycopg.instrument()
    with psycopg.connect() as connection:
        connection.execute("SELECT price FROM product WHERE name = %s", ["psycopg"])
        cursor = connection.cursor()
        input()
    with contextlib.suppress(psycopg.OperationalError):
        cursor.execute("SELECT 'too late'")
    input()


async def with_sqlalchemy():
    cmdstat.sqlalchemy.instrument()
    engine = sqlalchemy.create_engine("postgresql+psycopg2://")
    with engine.begin() as connection:
        price = sqlalchemy.text("SELECT price FROM product WHERE name = :name")
        connection.execute(price, {"name": "sqlalchemy"})
        input()
    engine.dispose()
    input()


cmdstat.configure(application=sys.argv[1], parameters=True)
asyncio.run(globals()[f"with_{sys.argv[1]}"]())
