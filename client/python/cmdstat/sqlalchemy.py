"""Reports the statements of SQLAlchemy's engines, sync and async.

cmdstat.sqlalchemy.instrument()
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from sqlalchemy import event
from sqlalchemy.engine import URL, Connection, Engine
from sqlalchemy.pool import Pool

from cmdstat._client import start
from cmdstat._connection import end_transaction, open_backend, run_statement
from cmdstat._faults import log_fault
from cmdstat._native import Backend
from cmdstat._patch import Method, wrap

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

__all__ = ["instrument"]

_KEY = "cmdstat.backend"


def instrument(engine: "Engine | AsyncEngine | None" = None) -> None:
    """Reports the statements of this engine, or of all engines, present and future."""
    if engine is None:
        _listen_once(Engine, "engine_connect", _instrument_engine_of)
    elif isinstance(sync_engine := getattr(engine, "sync_engine", engine), Engine):
        _instrument_engine(sync_engine)
    else:
        raise TypeError(f"expected an Engine or an AsyncEngine, not {type(engine).__name__}")
    _listen_once(Pool, "close", _close_backend)
    start()


def _listen_once(target: type, name: str, listener: Method) -> None:
    if not event.contains(target, name, listener):
        event.listen(target, name, listener)


def _close_backend(_connection: object, record: Any) -> None:
    record.info.pop(_KEY, None)


def _instrument_engine_of(connection: Connection) -> None:
    _instrument_engine(connection.engine)


def _instrument_engine(engine: Engine) -> None:
    """Wraps the engine's dialect, since no event follows a commit, nor every failed statement."""
    dialect, claim = engine.dialect, object()
    # Of the threads that connect at once, only one may wrap.
    if vars(dialect).setdefault("_cmdstat_claim", claim) is not claim:
        return
    for name in ("do_execute", "do_executemany", "do_execute_no_params"):
        wrap(dialect, name, partial(_wrap_execute, engine.url, name != "do_execute_no_params"))
    wrap(dialect, "do_commit", partial(_wrap_end, engine.url, "COMMIT"))
    wrap(dialect, "do_rollback", partial(_wrap_end, engine.url, "ROLLBACK"))


def _backend_of(pooled: Any, url: URL) -> tuple[Backend, object]:
    """The backend of a connection from the pool, and the driver's own connection."""
    driver = pooled.driver_connection
    try:
        kept = pooled.info
    except NotImplementedError:
        # An engine questions the server on its first connection, before the pool has taken that.
        kept = {}
    backend = kept.get(_KEY)
    if backend is None:
        backend = open_backend(driver, url.get_backend_name(), url.database, url.username)
        kept[_KEY] = backend
    return backend, driver


def _wrap_execute(url: URL, has_parameters: bool, execute: Method) -> Method:
    def execute_reported(cursor: Any, statement: str, *args: Any, **kwargs: Any) -> Any:
        try:
            context = kwargs["context"] if "context" in kwargs else args[has_parameters]
            backend, driver = _backend_of(context.root_connection.connection, url)
        except Exception:
            log_fault("find the connection of a SQLAlchemy statement")
            return execute(cursor, statement, *args, **kwargs)
        parameters = args[0] if has_parameters and args else None
        call = partial(execute, cursor, statement, *args, **kwargs)
        return run_statement(backend, driver, cursor, statement, parameters, call)

    return execute_reported


def _wrap_end(url: URL, text: str, end: Method) -> Method:
    def end_reported(dbapi_connection: Any) -> Any:
        try:
            backend, driver = _backend_of(dbapi_connection, url)
        except Exception:
            log_fault("find the connection of a SQLAlchemy transaction")
            return end(dbapi_connection)
        return end_transaction(backend, driver, text, end, dbapi_connection)

    return end_reported
