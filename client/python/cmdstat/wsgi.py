"""Reports the requests of a WSGI application, and gives their route to their statements.

app.wsgi_app = cmdstat.wsgi.Middleware(app.wsgi_app)
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from cmdstat._client import start
from cmdstat._request import Body, Request, join_outer_request

__all__ = ["Middleware"]

_Environ: TypeAlias = dict[str, Any]


def _flask_route(environ: _Environ) -> str | None:
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None)
    return None if rule is None else str(rule.rule)


class Middleware:
    """Knows Flask's routes. For another router, `route` takes the environment and returns the
    route's template, or `None` while that is not known."""

    def __init__(
        self,
        app: Callable[[_Environ, Any], Iterable[bytes]],
        route: Callable[[_Environ], str | None] = _flask_route,
    ) -> None:
        self.app = app
        self._route_of = route
        start()

    def __call__(self, environ: _Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
        def find_route(_is_final: bool) -> str | None:
            return self._route_of(environ)

        if join_outer_request(find_route):
            return self.app(environ, start_response)
        request = Request(environ.get("REQUEST_METHOD"), find_route)

        def start_reported_response(status: str, *args: Any, **kwargs: Any) -> Any:
            # Flask forgets its request before it returns.
            request.settle_route()
            with suppress(TypeError, ValueError):
                request.status = int(status[:3])
            return start_response(status, *args, **kwargs)

        with request:
            body = self.app(environ, start_reported_response)
        # A server takes a list's length from it, and sends its own kind of file by `sendfile`.
        if type(body) in (list, tuple, environ.get("wsgi.file_wrapper")):
            request.end()
            return body
        return Body(request, body)
