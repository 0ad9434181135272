"""Each way in which psycopg runs a statement, once sync and once async."""

import asyncio
from contextlib import aclosing, suppress

import cmdstat.psycopg
import psycopg
from psycopg import errors, sql
from psycopg_pool import ConnectionPool

COMPOSED = sql.SQL("SELECT id FROM {} WHERE name <> {}").format(sql.Identifier("product"), "hunter")


@cmdstat.tags(job="sync")
def work(connection):
    cursor = connection.cursor()
    for (product,) in connection.execute("SELECT product_id FROM line WHERE cart = %s", [1]):
        cursor.execute(query=b"SELECT price FROM product WHERE id = %s", params=[product])
    cursor.execute(COMPOSED)
    assert len(list(cursor.stream("SELECT name FROM product"))) == 6
    with cursor.copy("COPY line (cart, product_id) FROM STDIN") as copy:
        copy.write_row((9, 1))
    connection.commit()
    connection.commit()
    with connection.transaction():
        cursor.execute("UPDATE product SET name = %(name)s", {"name": "hunter"})
        with suppress(errors.UniqueViolation), connection.transaction():
            cursor.execute("INSERT INTO product VALUES (%s)", [1])
        with connection.cursor("pages") as pages:
            pages.execute("SELECT generate_series(1, %s)", [5])
            assert len(pages.fetchmany(2) + pages.fetchall()) == 5
    cursor.executemany("INSERT INTO coupon VALUES (%s)", [["hunter"], ["hunter"]])
    with suppress(errors.UniqueViolation):
        connection.commit()
    for _ in cursor.stream("SELECT 1 AS unread"):
        break
    with suppress(TypeError):
        cursor.execute(["hunter"])
    connection.rollback()


@cmdstat.tags(job="async")
async def work_async():
    async with await psycopg.AsyncConnection.connect() as connection:
        cursor = connection.cursor()
        lines = await connection.execute("SELECT product_id FROM line WHERE cart = %s", [1])
        async for (product,) in lines:
            await cursor.execute(b"SELECT price FROM product WHERE id = %s", params=[product])
        await cursor.execute(COMPOSED)
        assert len([row async for row in cursor.stream("SELECT name FROM product")]) == 6
        async with cursor.copy("COPY line (cart, product_id) FROM STDIN") as copy:
            await copy.write_row((9, 1))
        await connection.commit()
        async with connection.transaction():
            await cursor.execute("UPDATE product SET name = %(name)s", {"name": "hunter"})
            with suppress(errors.UniqueViolation):
                async with connection.transaction():
                    await cursor.execute("INSERT INTO product VALUES (%s)", [1])
            async with connection.cursor("pages") as pages:
                await pages.execute("SELECT generate_series(1, %s)", [5])
                assert len(await pages.fetchmany(2) + await pages.fetchall()) == 5
        await cursor.executemany("INSERT INTO coupon VALUES (%s)", [["hunter"], ["hunter"]])
        with suppress(errors.UniqueViolation):
            await connection.commit()
        async with aclosing(cursor.stream("SELECT 1 AS unread")) as rows:
            await anext(rows)
        with suppress(TypeError):
            await cursor.execute(["hunter"])
        await connection.rollback()


with ConnectionPool(min_size=1) as pool, pool.connection() as opened_before:
    cmdstat.psycopg.instrument()
    cmdstat.psycopg.instrument()
    work(opened_before)
asyncio.run(work_async())
