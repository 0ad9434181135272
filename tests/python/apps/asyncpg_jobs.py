"""Each way in which asyncpg runs a statement."""

import asyncio
import io
from contextlib import suppress

import asyncpg
import cmdstat.asyncpg


@cmdstat.tags(job="import")
async def work():
    connection = await asyncpg.connect(server_settings={"application_name": "importer"})
    price = await connection.prepare("SELECT price FROM product WHERE id = $1")
    for line in await connection.fetch("SELECT product_id FROM line WHERE cart = $1", 1):
        await price.fetchval(line[0])
    async with connection.transaction():
        await connection.execute("UPDATE product SET name = $1", "hunter")
        await connection.copy_records_to_table("line", records=[(99, 9, 1)])
        await connection.execute("DELETE FROM line WHERE cart > 2")
        await connection.copy_from_table("product", output=io.BytesIO())
        named = "SELECT id FROM product WHERE name = $1"
        await connection.copy_from_query(named, "hunter", output=io.BytesIO())
        pages = connection.cursor("SELECT generate_series(1, 5)", prefetch=3)
        assert len([row async for row in pages]) == 5
    with suppress(asyncpg.UniqueViolationError):
        async with connection.transaction():
            await connection.executemany("INSERT INTO coupon VALUES ($1)", [["hunter"]] * 2)
    with suppress(asyncpg.UndefinedColumnError):
        await connection.fetch("SELECT absent")
    with suppress(asyncio.TimeoutError):
        await connection.execute("SELECT pg_sleep(60)", timeout=0.01)
    await connection.close()


cmdstat.asyncpg.instrument()
cmdstat.asyncpg.instrument()
asyncio.run(work())
