"""Closes the client when an ASGI server shuts down. uvicorn then ends by the signal that stopped
it, and so runs nothing at exit."""

from collections.abc import Awaitable, Callable
from typing import Any

from cmdstat import _native


async def run_lifespan(
    app: Callable[..., Awaitable[None]],
    scope: object,
    receive: Callable[[], Awaitable[Any]],
    send: Callable[[Any], Awaitable[None]],
) -> None:
    """Runs the application's lifespan, or an empty one if it has none."""
    has_lifespan = False

    async def receive_noted() -> Any:
        nonlocal has_lifespan
        has_lifespan = True
        return await receive()

    async def send_after_close(message: Any) -> None:
        nonlocal has_lifespan
        has_lifespan = True
        if message["type"].startswith("lifespan.shutdown."):
            _native.close()
        await send(message)

    try:
        await app(scope, receive_noted, send_after_close)
    except (AssertionError, ValueError) as error:
        # These two are how applications say that they have none. Any other may be a failed start.
        is_refusal = isinstance(error, AssertionError) or "lifespan" in str(error)
        if has_lifespan or not is_refusal:
            raise
    if not has_lifespan:
        for _ in ("startup", "shutdown"):
            await send_after_close({"type": f"{(await receive())['type']}.complete"})
