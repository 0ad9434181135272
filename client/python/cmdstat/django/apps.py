"""What `"cmdstat.django"` in `INSTALLED_APPS` does."""

from collections.abc import Sized
from functools import partial
from typing import Any

from django.apps import AppConfig
from django.core.handlers.asgi import ASGIHandler
from django.core.management import BaseCommand
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.backends.utils import CursorWrapper

from cmdstat._client import start
from cmdstat._connection import end_transaction, open_backend, run_statement
from cmdstat._lifespan import run_lifespan
from cmdstat._patch import Method, wrap
from cmdstat._query import query_text
from cmdstat._tags import tags

_is_installed = False


class CmdstatConfig(AppConfig):
    name = "cmdstat.django"
    label = "cmdstat"

    def ready(self) -> None:
        global _is_installed
        start()
        # Tests that change INSTALLED_APPS make every application ready again.
        if _is_installed:
            return
        _is_installed = True
        connection_created.connect(_report_connection)
        for connection in connections.all(initialized_only=True):
            if connection.connection is not None:
                _report_connection(connection)
        # These pass no execute wrapper.
        wrap(BaseDatabaseWrapper, "commit", partial(_wrap_end, "COMMIT"))
        wrap(BaseDatabaseWrapper, "rollback", partial(_wrap_end, "ROLLBACK"))
        wrap(CursorWrapper, "callproc", _wrap_callproc)
        wrap(BaseDatabaseWrapper, "close", _wrap_close)
        wrap(BaseCommand, "execute", _wrap_command)
        wrap(ASGIHandler, "__call__", _wrap_asgi_handler)


def _report_connection(connection: Any, **_signal: object) -> None:
    """Django calls this at each reconnect, with the same `connection`."""
    settings = connection.settings_dict
    connection._cmdstat_backend = open_backend(
        connection.connection, connection.vendor, settings.get("NAME"), settings.get("USER")
    )
    if _execute not in connection.execute_wrappers:
        # A connection may open within `with connection.execute_wrapper(…)`, which pops the last.
        connection.execute_wrappers.insert(0, _execute)


def _execute(execute: Method, sql: str, params: object, many: bool, context: Any) -> Any:
    connection = context["connection"]
    backend, driver = connection._cmdstat_backend, connection.connection
    cursor = context["cursor"].cursor
    text = query_text(sql, driver)
    return run_statement(backend, driver, cursor, text, params, execute, sql, params, many, context)


def _wrap_end(text: str, end: Method) -> Method:
    def end_reported(connection: Any) -> Any:
        backend = getattr(connection, "_cmdstat_backend", None)
        if backend is None or connection.connection is None:
            return end(connection)
        return end_transaction(backend, connection.connection, text, end, connection)

    return end_reported


def _wrap_callproc(callproc: Method) -> Method:
    def callproc_reported(
        cursor: Any, procname: str, params: Any = None, kparams: Any = None
    ) -> Any:
        connection, arguments = cursor.db, (cursor, procname, params, kparams)
        backend = getattr(connection, "_cmdstat_backend", None)
        if backend is None:
            return callproc(*arguments)
        verb = "SELECT * FROM" if connection.vendor == "postgresql" else "CALL"
        count = len(params) if isinstance(params, Sized) else 0
        name = query_text(procname, connection.connection)
        text = f"{verb} {name}({', '.join(['%s'] * count)})"
        return run_statement(
            backend, connection.connection, cursor.cursor, text, params, callproc, *arguments
        )

    return callproc_reported


def _wrap_close(close: Method) -> Method:
    def close_reported(connection: Any) -> None:
        try:
            close(connection)
        finally:
            if backend := getattr(connection, "_cmdstat_backend", None):
                backend.close()

    return close_reported


def _wrap_command(execute: Method) -> Method:
    def execute_as_job(command: Any, /, *args: Any, **options: Any) -> Any:
        with tags(job=type(command).__module__.rpartition(".")[2]):
            return execute(command, *args, **options)

    return execute_as_job


def _wrap_asgi_handler(handle: Method) -> Method:
    async def handle_lifespan_too(handler: Any, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await run_lifespan(partial(handle, handler), scope, receive, send)
        else:
            await handle(handler, scope, receive, send)

    return handle_lifespan_too
