"""Reports Django's requests, and gives their route to their statements."""

from collections.abc import Callable
from functools import partial
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction

from cmdstat._request import AsyncBody, Body, Request, RouteFinder, join_outer_request
from cmdstat.django._routes import route_of


def _route_of(http_request: Any, _is_final: bool) -> str | None:
    match = http_request.resolver_match
    return None if match is None else route_of(match)


def _end_with(response: Any, request: Request) -> Any:
    """Ends the request now, or once a streaming response has been sent."""
    request.status = response.status_code
    request.settle_route()
    # A file that is wrapped could no longer be sent by `sendfile`.
    if response.streaming and getattr(response, "file_to_stream", None) is None:
        body = AsyncBody if response.is_async else Body
        response.streaming_content = body(request, response.streaming_content)
    else:
        request.end()
    return response


class Middleware:
    """Put it first in `MIDDLEWARE`, so that it covers the statements and the time of the others."""

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[Any], Any]) -> None:
        self.get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, http_request: Any) -> Any:
        find_route = partial(_route_of, http_request)
        if self._is_async:
            return self._serve_async(http_request, find_route)
        if join_outer_request(find_route):
            return self.get_response(http_request)
        request = Request(http_request.method, find_route)
        with request:
            response = self.get_response(http_request)
        return _end_with(response, request)

    async def _serve_async(self, http_request: Any, find_route: RouteFinder) -> Any:
        if join_outer_request(find_route):
            return await self.get_response(http_request)
        request = Request(http_request.method, find_route)
        with request:
            response = await self.get_response(http_request)
        return _end_with(response, request)
