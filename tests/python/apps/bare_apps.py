"""The middleware with no framework, and with a `route` function that is late or broken."""

import asyncio
import contextlib
import unittest

import cmdstat
import cmdstat.asgi
import cmdstat.wsgi

database = cmdstat.Backend("postgres")


def serve_wsgi(statements, route, fails=False):
    def app(environ, start_response):
        for _ in range(statements):
            database.record("SELECT 1", 0.001)
        environ["template"] = route
        start_response("200 OK", [])
        yield b"first"
        if fails:
            raise KeyError("hunter")

    middleware = cmdstat.wsgi.Middleware(app, route=lambda environ: environ.get("template"))
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/hunter"}
    with contextlib.closing(middleware(environ, lambda *args: None)) as body:
        assert list(body) == [b"first"]


async def serve_asgi(kind, route, message):
    async def app(scope, receive, send):
        database.record("SELECT 1", 0.001)
        await (send(message) if message else asyncio.Future())

    async def send(message):
        pass

    await cmdstat.asgi.Middleware(app, route)({"type": kind, "method": "GET"}, None, send)


async def cancel(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


serve_wsgi(1003, "/long")
try:
    serve_wsgi(1, "/failing", fails=True)
    raise AssertionError("the exception was lost")
except KeyError:
    pass
asyncio.run(serve_asgi("websocket", lambda scope: "/socket", {"type": "websocket.accept"}))
asyncio.run(cancel(serve_asgi("http", lambda scope: "/slow", None)))
for _ in range(2):
    unavailable = {"type": "http.response.start", "status": 503}
    asyncio.run(serve_asgi("http", lambda scope: 1 / 0, unavailable))


async def failing_start(scope, receive, send):
    raise KeyError("DATABASE_URL")


with unittest.TestCase().assertRaises(KeyError):
    asyncio.run(cmdstat.asgi.Middleware(failing_start)({"type": "lifespan"}, None, None))
