"""An HTTP request and its route, for the Django, ASGI and WSGI middleware."""

import time
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

from cmdstat._faults import log_fault
from cmdstat._native import CONTEXT, Backend, Context, Route

UNMATCHED = "(unmatched)"

# A client chooses the method, so any other must not become a command of its own.
_METHODS = {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
_REQUESTS = Backend("http", pooled=True)

# Gives the route's template, or `None` if the router has not chosen. Its argument says that routing
# is over, so that a part of a route is better than none.
RouteFinder: TypeAlias = Callable[[bool], str | None]


class _Finders(list[RouteFinder]):
    """The finders of all the middleware that a request has passed. The innermost knows best."""

    def __call__(self, is_final: bool = False) -> str | None:
        for finder in reversed(self):
            try:
                if route := finder(is_final):
                    return route
            except Exception:
                log_fault("find a request's route")
        return None


def join_outer_request(finder: RouteFinder) -> bool:
    """Lends the finder to an outer middleware that reports this request, if there is one."""
    route = CONTEXT.get().route
    if route is None or route.find() is not None or not isinstance(route.finder, _Finders):
        return False
    route.finder.append(finder)
    return True


class Request:
    """A request that is being served. Within `with request`, commands have its route.

    An exception that leaves such a block ends the request as failed.
    """

    def __init__(self, method: object, finder: RouteFinder) -> None:
        self.status = 0
        self._method = method if method in _METHODS else "OTHER"
        self._route = Route(_Finders([finder]))
        # A development server is a job, but its requests are not.
        inherited = (tag for tag in CONTEXT.get().tags if tag[0] not in ("route", "job"))
        self._context = Context(dict(inherited), self._route)
        self._has_ended = False
        self._started = time.perf_counter()

    def __enter__(self) -> None:
        self._token = CONTEXT.set(self._context)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None and not isinstance(error, StopIteration | StopAsyncIteration):
            # The server answers 500 to an exception. A cancelled request gets no answer.
            self.end("500" if isinstance(error, Exception) else error)
        # The garbage collector ends an abandoned coroutine in whichever context it runs.
        with suppress(ValueError):
            CONTEXT.reset(self._token)

    def settle_route(self) -> str:
        """Says that routing is over, and returns the route."""
        finders = self._route.finder
        found = finders(is_final=True) if isinstance(finders, _Finders) else None
        return self._route.settle(found or UNMATCHED)

    def discard(self) -> None:
        """Leaves the request itself unreported. Its commands still have its route."""
        self._has_ended = True

    def end(self, error: BaseException | str | None = None) -> None:
        """Reports the request, unless that has been done."""
        seconds = time.perf_counter() - self._started
        route = self.settle_route()
        if self._has_ended:
            return
        self._has_ended = True
        if error is None and self.status >= 500:
            error = str(self.status)
        token = CONTEXT.set(self._context)
        _REQUESTS.record(f"{self._method} {route}", seconds, error=error)
        CONTEXT.reset(token)


class Body:
    """A response's body that is made while it is sent. The request ends when it is closed."""

    def __init__(self, request: Request, chunks: Iterable[bytes]) -> None:
        self._request = request
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        with self._request:
            chunks = iter(self._chunks)
        while True:
            try:
                with self._request:
                    chunk = next(chunks)
            except StopIteration:
                return
            yield chunk

    def close(self) -> None:
        with self._request:
            if close := getattr(self._chunks, "close", None):
                close()
        self._request.end()


class AsyncBody:
    """The same for an asynchronous body."""

    def __init__(self, request: Request, chunks: AsyncIterable[bytes]) -> None:
        self._request = request
        self._chunks = aiter(chunks)

    def __aiter__(self) -> "AsyncBody":
        return self

    async def __anext__(self) -> bytes:
        with self._request:
            return await anext(self._chunks)

    def close(self) -> None:
        self._request.end()
