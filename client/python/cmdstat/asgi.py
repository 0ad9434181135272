"""Reports the requests of an ASGI application, and gives their route to their statements.

app.add_middleware(cmdstat.asgi.Middleware)
"""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

from cmdstat import _starlette
from cmdstat._client import start
from cmdstat._lifespan import run_lifespan
from cmdstat._request import Request, join_outer_request

__all__ = ["Middleware"]

_Message: TypeAlias = MutableMapping[str, Any]
_Receive: TypeAlias = Callable[[], Awaitable[Any]]
_Send: TypeAlias = Callable[[Any], Awaitable[None]]


class Middleware:
    """Knows the routes of Starlette and FastAPI. For another router, `route` takes the scope and
    returns the route's template, or `None` while that is not known."""

    def __init__(
        self,
        app: Callable[[Any, _Receive, _Send], Awaitable[None]],
        route: Callable[[_Message], str | None] | None = None,
    ) -> None:
        self.app = app
        self._route_of = route
        start()

    async def __call__(self, scope: Any, receive: _Receive, send: _Send) -> None:
        def find_route(is_final: bool) -> str | None:
            return self._route_of(scope) if self._route_of else _starlette.route(scope, is_final)

        if scope["type"] == "lifespan":
            return await run_lifespan(self.app, scope, receive, send)
        if join_outer_request(find_route):
            return await self.app(scope, receive, send)
        request = Request(scope.get("method"), find_route)
        if scope["type"] != "http":
            # A WebSocket's time is its client's choice.
            request.discard()

        async def send_reported(message: _Message) -> None:
            if message["type"] == "http.response.start":
                request.status = message["status"]
            request.settle_route()
            await send(message)
            # Background tasks follow the last of the body. They have the route, but no client
            # waits for them.
            if message["type"] == "http.response.body" and not message.get("more_body"):
                request.end()

        with request:
            await self.app(scope, receive, send_reported)
        request.end()
