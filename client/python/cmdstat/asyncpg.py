"""Reports the statements of all asyncpg connections.

cmdstat.asyncpg.instrument()

It wraps asyncpg's protocol, which every statement passes. A query logger would see no start, no
rows and no prepared statement.
"""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import asyncpg
from asyncpg.protocol import Protocol

from cmdstat._client import start
from cmdstat._connection import in_transaction, mark_as_reporting, open_backend
from cmdstat._faults import log_fault
from cmdstat._native import Backend
from cmdstat._patch import Method, wrap
from cmdstat._query import UNKNOWN

__all__ = ["instrument"]

# A cursor's statement is one call, as on the server. Reading on from it is this command.
_FETCH = "FETCH FORWARD $1 FROM c"
_COPIED: ContextVar[tuple[str, object]] = ContextVar("cmdstat.asyncpg.copied")


def instrument() -> None:
    """Reports every connection. One that is open already lacks its database and its user."""
    start()
    if mark_as_reporting(asyncpg.Connection):
        wrap(Protocol, "set_connection", _wrap_set_connection)
        wrap(Protocol, "connection_lost", _wrap_connection_lost)
        wrap(Protocol, "prepare", _wrap_prepare)
        for name in ("query", "copy_in"):
            wrap(Protocol, name, partial(_wrap_statement, _plain_statement))
        wrap(asyncpg.Connection, "copy_from_query", _wrap_copy_from_query)
        wrap(Protocol, "copy_out", partial(_wrap_statement, _copy_statement))
        for name in ("bind", "bind_execute", "bind_execute_many"):
            wrap(Protocol, name, partial(_wrap_statement, _prepared_statement))
        wrap(Protocol, "execute", partial(_wrap_statement, _fetch_statement))


def _backend_of(protocol: Any) -> Backend:
    backend: Backend | None = vars(protocol).get("_cmdstat_backend")
    if backend is None:
        backend = protocol._cmdstat_backend = open_backend(None, "postgresql")
    return backend


def _wrap_set_connection(set_connection: Method) -> Method:
    def set_reported_connection(protocol: Any, connection: Any) -> None:
        set_connection(protocol, connection)
        protocol._cmdstat_backend = open_backend(connection, "postgresql")

    return set_reported_connection


def _wrap_connection_lost(connection_lost: Method) -> Method:
    def close_backend(protocol: Any, error: Exception | None) -> None:
        _backend_of(protocol).close()
        connection_lost(protocol, error)

    return close_backend


def _wrap_prepare(prepare: Method) -> Method:
    """Preparing waits for locks and meets errors, but is no call: its time goes to the run that
    follows it."""

    async def prepare_reported(
        protocol: Any, name: str, query: str, *args: Any, **kwargs: Any
    ) -> Any:
        with _backend_of(protocol).start(query) as timer:
            statement = await prepare(protocol, name, query, *args, **kwargs)
            protocol._cmdstat_prepared = (query, timer.discard())
            return statement

    return prepare_reported


def _plain_statement(query: str, *_args: Any, **_kwargs: Any) -> tuple[str, object]:
    return query, None


def _wrap_copy_from_query(copy: Method) -> Method:
    """asyncpg writes the bind values into the text of this `COPY`, so the original is kept."""

    async def copy_noted(connection: Any, query: str, *args: Any, **kwargs: Any) -> Any:
        token = _COPIED.set((f"COPY ({query}) TO STDOUT", args))
        try:
            return await copy(connection, query, *args, **kwargs)
        finally:
            # The garbage collector ends an abandoned coroutine in whichever context it runs.
            with suppress(ValueError):
                _COPIED.reset(token)

    return copy_noted


def _copy_statement(query: str, *_args: Any, **_kwargs: Any) -> tuple[str, object]:
    return _COPIED.get((query, None))


def _prepared_statement(
    state: Any, args: object, *_args: Any, **_kwargs: Any
) -> tuple[str, object]:
    return state.query, args


def _fetch_statement(*_args: Any, **_kwargs: Any) -> tuple[str, object]:
    return _FETCH, None


def _rows_of(result: object) -> int:
    """The rows in a result, which is records, a status such as `UPDATE 3`, or a tuple of both."""
    records, status = result[:2] if isinstance(result, tuple) else (result, result)
    if isinstance(records, list) and records:
        return len(records)
    count = status.rsplit(None, 1)[-1] if status and isinstance(status, str | bytes) else ""
    return int(count) if count.isdigit() else 0


def _wrap_statement(read_arguments: Callable[..., tuple[str, object]], run: Method) -> Method:
    async def run_reported(protocol: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            text, values = read_arguments(*args, **kwargs)
        except Exception:
            log_fault("read an asyncpg statement")
            text, values = UNKNOWN, None
        backend = _backend_of(protocol)
        with backend.start(text, values) as timer:
            prepared, seconds = vars(protocol).get("_cmdstat_prepared", (None, 0.0))
            if prepared == text:
                del protocol._cmdstat_prepared
                timer._add_seconds(seconds)
            try:
                result = await run(protocol, *args, **kwargs)
            finally:
                # A connection that was lost must not return to the activity view.
                if protocol.is_connected():
                    backend.set_in_transaction(in_transaction(protocol) is True)
            timer.rows = _rows_of(result)
            return result

    return run_reported
