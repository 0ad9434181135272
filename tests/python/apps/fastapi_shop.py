"""FastAPI and Starlette, with the same N+1 through four ways to the database."""

import asyncio
import contextlib
import os

import asyncpg
import cmdstat.asgi
import cmdstat.asyncpg
import cmdstat.sqlalchemy
from fastapi import APIRouter, BackgroundTasks, FastAPI
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette
from starlette.routing import Mount, Route

cmdstat.asyncpg.instrument()
cmdstat.sqlalchemy.instrument()
engines = {
    driver: create_async_engine(f"postgresql+{driver}://") for driver in ("asyncpg", "psycopg")
}
sync_engine = create_engine("postgresql+psycopg2://")
LINES = text("SELECT product_id FROM line WHERE cart = :cart ORDER BY 1")
PRICE = text("SELECT price FROM product WHERE id = :id")


@contextlib.asynccontextmanager
async def lifespan(app):
    global pool
    async with asyncpg.create_pool(min_size=1, max_size=4) as pool:
        yield
        await pool.execute("UPDATE product SET name = $1", "hunter")


async def find_visitor(request, call_next):
    await pool.fetch("SELECT $1::text AS visitor", "hunter")
    return await call_next(request)


async def prices(driver, cart):
    async with engines[driver].begin() as connection:
        for product in await connection.scalars(LINES, {"cart": cart}):
            yield await connection.scalar(PRICE, {"id": product})


app = FastAPI(lifespan=lifespan)


@app.get("/asyncpg/{cart}")
async def in_tasks(cart: int):
    lines = await pool.fetch("SELECT product_id FROM line WHERE cart = $1", cart)
    price = "SELECT price FROM product WHERE id = $1"
    return sum(await asyncio.gather(*(pool.fetchval(price, line[0]) for line in lines)))


@app.get("/threads/{cart}")
def in_a_thread(cart: int):
    with sync_engine.begin() as connection:
        products = connection.scalars(LINES, {"cart": cart})
        return sum(connection.scalar(PRICE, {"id": product}) for product in products)


@app.get("/stream")
async def stream():
    return StreamingResponse(str(price) async for price in prices("psycopg", 1))


@app.get("/later")
async def later(tasks: BackgroundTasks):
    tasks.add_task(in_tasks, 1)


@app.get("/broken")
async def broken():
    await pool.fetch("SELECT absent")


async def over_asyncpg(cart: int):
    return sum([price async for price in prices("asyncpg", cart)])


async def over_psycopg(request):
    cart = request.path_params["id"]
    return PlainTextResponse(str(sum([price async for price in prices("psycopg", cart)])))


inner, outer = APIRouter(prefix="/carts"), APIRouter()
inner.get("/{cart}")(over_asyncpg)
outer.include_router(inner, prefix="/v1")
app.include_router(outer, prefix="/api")

# The mount's parameter has the same name as the route's, and is a secret.
tenant = Starlette(routes=[Mount("/carts", routes=[Route("/{id:int}", over_psycopg)])])
tenant.add_middleware(cmdstat.asgi.Middleware)
app.mount("/tenants/{id}", tenant)
app.mount("/static", StaticFiles(directory=os.path.dirname(__file__)))

app.middleware("http")(find_visitor)
app.add_middleware(cmdstat.asgi.Middleware)
