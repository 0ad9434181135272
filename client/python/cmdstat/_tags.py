"""Tags, which follow `contextvars` into tasks and into the threads that copy them."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import Token

from cmdstat._decorate import Arguments, Result, decorate
from cmdstat._native import CONTEXT, Context


class tags:
    """Tags all commands of a `with` block, or of the function that it decorates.

    They add to the tags around them, and `None` takes one away. A value is stored as it is, so it
    must hold no ids and no secrets.
    """

    def __init__(self, /, **values: str | None) -> None:
        self._values = values
        self._tokens: list[Token[Context]] = []

    def __enter__(self) -> None:
        outer = CONTEXT.get()
        merged = {**dict(outer.tags), **self._values}
        kept: dict[str, object] = {key: value for key, value in merged.items() if value is not None}
        route = None if "route" in self._values else outer.route
        self._tokens.append(CONTEXT.set(Context(kept, route)))

    def __exit__(self, *_exception: object) -> None:
        # Several tasks may be within this object, and each can only use its own token. A generator
        # may end in another context than it began in, which has none.
        for token in self._tokens[::-1]:
            with suppress(ValueError, RuntimeError):
                CONTEXT.reset(token)
                self._tokens.remove(token)
                return

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        return decorate(function, lambda: tags(**self._values))
