"""Reports the statements of all psycopg 3 connections, sync and async.

cmdstat.psycopg.instrument()

It wraps psycopg's own classes. A `cursor_factory` would see no commit, and Django sets its own.
"""

from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from functools import partial
from typing import Any

import psycopg

from cmdstat._client import start
from cmdstat._connection import in_transaction, mark_as_reporting, open_backend
from cmdstat._native import Backend, Timer
from cmdstat._patch import Method, wrap
from cmdstat._query import query_text

__all__ = ["instrument"]

_DECLARE = "DECLARE c CURSOR FOR "


def instrument() -> None:
    """Reports every connection, also those that are open already or belong to a pool."""
    start()
    if mark_as_reporting(psycopg.Connection, psycopg.AsyncConnection):
        for name in ("execute", "executemany"):
            wrap(psycopg.Cursor, name, partial(_wrap_execute, ""))
            wrap(psycopg.AsyncCursor, name, partial(_wrap_async_execute, ""))
        wrap(psycopg.ServerCursor, "execute", partial(_wrap_execute, _DECLARE))
        wrap(psycopg.AsyncServerCursor, "execute", partial(_wrap_async_execute, _DECLARE))
        wrap(psycopg.Cursor, "stream", _wrap_stream)
        wrap(psycopg.AsyncCursor, "stream", _wrap_async_stream)
        wrap(psycopg.Cursor, "copy", _wrap_copy)
        wrap(psycopg.AsyncCursor, "copy", _wrap_async_copy)
        wrap(psycopg.BaseConnection, "_exec_command", _wrap_own_command)
        wrap(psycopg.Connection, "close", _wrap_close)
        wrap(psycopg.AsyncConnection, "close", _wrap_async_close)


class _Statement:
    """Times a statement, and then notes whether it has left a transaction open."""

    __slots__ = ("_backend", "_connection", "_timer")

    def __init__(self, connection: Any, query: object, values: object, prefix: str = "") -> None:
        backend: Backend | None = vars(connection).get("_cmdstat_backend")
        if backend is None:
            backend = connection._cmdstat_backend = open_backend(connection, "postgresql")
        self._backend, self._connection = backend, connection
        self._timer = backend.start(prefix + query_text(query, connection), values)

    def __enter__(self) -> Timer:
        return self._timer

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._backend.set_in_transaction(in_transaction(self._connection) is True)
        # To stop reading a stream is no failure.
        if error is None or isinstance(error, GeneratorExit):
            self._timer.finish()
        else:
            self._timer.fail(error)
            if self._connection.closed:
                self._backend.close()


def _statement_of(
    cursor: Any, args: tuple[Any, ...], kwargs: dict[str, Any], prefix: str = ""
) -> _Statement:
    """The statement in the arguments of any of a cursor's methods."""
    query = args[0] if args else kwargs.get("query", kwargs.get("statement"))
    values = args[1] if len(args) > 1 else kwargs.get("params", kwargs.get("params_seq"))
    return _Statement(cursor.connection, query, values, prefix)


def _wrap_execute(prefix: str, execute: Method) -> Method:
    def execute_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _statement_of(cursor, args, kwargs, prefix) as timer:
            result = execute(cursor, *args, **kwargs)
            timer.rows = cursor.rowcount
            return result

    return execute_reported


def _wrap_async_execute(prefix: str, execute: Method) -> Method:
    async def execute_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _statement_of(cursor, args, kwargs, prefix) as timer:
            result = await execute(cursor, *args, **kwargs)
            timer.rows = cursor.rowcount
            return result

    return execute_reported


def _wrap_stream(stream: Method) -> Method:
    def stream_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with (
            _statement_of(cursor, args, kwargs) as timer,
            closing(stream(cursor, *args, **kwargs)) as rows,
        ):
            for row in rows:
                timer.rows += 1
                yield row

    return stream_reported


def _wrap_async_stream(stream: Method) -> Method:
    async def stream_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _statement_of(cursor, args, kwargs) as timer:
            async with aclosing(stream(cursor, *args, **kwargs)) as rows:
                async for row in rows:
                    timer.rows += 1
                    yield row

    return stream_reported


def _wrap_copy(copy: Method) -> Method:
    @contextmanager
    def copy_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with _statement_of(cursor, args, kwargs) as timer:
            with copy(cursor, *args, **kwargs) as transfer:
                yield transfer
            timer.rows = cursor.rowcount

    return copy_reported


def _wrap_async_copy(copy: Method) -> Method:
    @asynccontextmanager
    async def copy_reported(cursor: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _statement_of(cursor, args, kwargs) as timer:
            async with copy(cursor, *args, **kwargs) as transfer:
                yield transfer
            timer.rows = cursor.rowcount

    return copy_reported


def _is_implicit_begin(connection: Any, command: object) -> bool:
    """Such a `BEGIN` is sent within a statement, whose time holds it."""
    is_begin = isinstance(command, bytes) and command.startswith(b"BEGIN")
    return is_begin and not getattr(connection, "_num_transactions", 0)


def _wrap_own_command(run: Method) -> Method:
    """psycopg's own commands: those of transactions, savepoints and server-side cursors."""

    def run_reported(
        connection: Any, command: object, *args: Any, **kwargs: Any
    ) -> Generator[Any, Any, Any]:
        if _is_implicit_begin(connection, command):
            return (yield from run(connection, command, *args, **kwargs))
        with _Statement(connection, command, None) as timer:
            result = yield from run(connection, command, *args, **kwargs)
            timer.rows = getattr(result, "ntuples", 0)
            return result

    return run_reported


def _close_backend(connection: Any) -> None:
    if backend := vars(connection).get("_cmdstat_backend"):
        backend.close()


def _wrap_close(close: Method) -> Method:
    def close_reported(connection: Any) -> None:
        _close_backend(connection)
        close(connection)

    return close_reported


def _wrap_async_close(close: Method) -> Method:
    async def close_reported(connection: Any) -> None:
        _close_backend(connection)
        await close(connection)

    return close_reported
