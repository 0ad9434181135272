"""A route's template, from what the routers of Starlette and FastAPI leave in the scope."""

from collections.abc import Mapping
from typing import Any


def route(scope: Mapping[str, Any], is_final: bool) -> str | None:
    """The templates of the mounts that the request has passed, and then its endpoint's."""
    if scope.get("endpoint") is None or "router" not in scope:
        return None
    prefix, routes = _mounts(scope)
    path = _endpoint_path(scope, routes)
    if path is None:
        # A mounted application has yet to route, or has no routes, as with static files.
        return prefix + "/{path}" if is_final else None
    return prefix + path


def _mounts(scope: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """The mounts' template, and the routes of the last. The scope has only the path that they
    matched, which may hold ids, so that is matched again."""
    root_path = scope.get("root_path", "")
    mounted = root_path[len(scope.get("app_root_path", root_path)) :]
    template, routes = "", scope["router"].routes
    while mounted:
        for mount in routes:
            is_mount = hasattr(mount, "routes") and hasattr(mount, "path_regex")
            if is_mount and (match := mount.path_regex.match(mounted + "/")):
                template += mount.path_format.removesuffix("/{path}")
                mounted, routes = ("/" + match["path"])[:-1], mount.routes
                break
        else:
            return template + "/{mount}", []
    return template, routes


def _endpoint_path(scope: Mapping[str, Any], routes: list[Any]) -> str | None:
    # FastAPI keeps the prefixes of included routers apart from the route.
    included = scope.get("fastapi", {}).get("effective_route_context")
    for chosen in (getattr(included, "starlette_route", None), included, scope.get("route")):
        if chosen is not None and getattr(chosen, "endpoint", None) is scope["endpoint"]:
            return str(chosen.path_format)
    # Not every router notes the route that it chose.
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    for other in routes:
        if getattr(other, "endpoint", None) is scope["endpoint"] and other.path_regex.match(path):
            return str(other.path_format)
    return None
