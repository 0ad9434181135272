"""A database connection as a backend, whichever driver made it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from cmdstat._faults import log_fault
from cmdstat._native import Backend

if TYPE_CHECKING:
    from cmdstat._native import _Dialect

Result = TypeVar("Result")

# By the names that Django and SQLAlchemy give them. PostgreSQL's rules are nearest to standard SQL.
_DIALECTS: "dict[str, _Dialect]" = {"mariadb": "mysql", "mysql": "mysql", "sqlite": "sqlite"}
# libpq's PQTRANS_IDLE and PQTRANS_UNKNOWN.
_NO_TRANSACTION = (0, 4)

_reporting_drivers: tuple[type, ...] = ()


def mark_as_reporting(*classes: type) -> bool:
    """Says that these connections report by themselves, so that no ORM above them does.

    Returns whether that is new.
    """
    global _reporting_drivers
    is_new = classes[0] not in _reporting_drivers
    if is_new:
        _reporting_drivers += classes
    return is_new


def open_backend(driver: Any, vendor: str, database: object = None, user: object = None) -> Backend:
    """A backend for a driver's connection. What that knows of itself comes before the settings."""
    application = None
    try:
        info: Any = getattr(driver, "info", None)
        if hasattr(info, "parameter_status") and not driver.closed:  # psycopg 2 and 3
            database, user = info.dbname, info.user
            application = info.parameter_status("application_name")
        elif hasattr(driver, "get_settings"):  # asyncpg
            database, user = driver._params.database, driver._params.user
            application = getattr(driver.get_settings(), "application_name", None)
        elif vendor == "sqlite":
            database = os.path.basename(str(database or ":memory:"))
    except Exception:
        log_fault("read a connection's labels")
    return Backend(
        _DIALECTS.get(vendor, "postgres"),
        database=str(database or ""),
        user=str(user or ""),
        application=application or None,
        # Only the server knows what a statement waits for there. SQLite runs in this process.
        wait="" if vendor == "sqlite" else "Database",
    )


def in_transaction(driver: Any) -> bool | None:
    """Whether a driver's connection has a transaction open, or `None` if it does not tell."""
    try:
        if (libpq := getattr(driver, "pgconn", None)) is not None:  # psycopg 3
            return libpq.transaction_status not in _NO_TRANSACTION
        if hasattr(driver, "get_transaction_status"):  # psycopg 2
            return driver.get_transaction_status() not in _NO_TRANSACTION
        if hasattr(driver, "is_in_transaction"):  # asyncpg
            return bool(driver.is_in_transaction())
        is_open = getattr(driver, "in_transaction", None)  # sqlite3
        return is_open if isinstance(is_open, bool) else None
    except Exception:
        # Some drivers refuse to answer once they are closed.
        return False


def run_statement(
    backend: Backend,
    driver: object,
    cursor: Any,
    text: str,
    parameters: object,
    execute: Callable[..., Result],
    *args: Any,
    **kwargs: Any,
) -> Result:
    """Calls `execute`, and reports that as a statement on a DB-API cursor, if there is one."""
    if isinstance(driver, _reporting_drivers):
        return execute(*args, **kwargs)
    timer = backend.start(text, parameters)
    try:
        result = execute(*args, **kwargs)
    except BaseException as error:
        timer.fail(error)
        raise
    finally:
        backend.set_in_transaction(in_transaction(driver) is True)
    try:
        timer.rows = getattr(cursor, "rowcount", 0)
    except Exception:
        log_fault("count a statement's rows")
    timer.finish()
    return result


def end_transaction(
    backend: Backend, driver: object, text: str, end: Callable[..., Result], *args: Any
) -> Result:
    """Calls `end`, and reports that as `text`. With no transaction open, drivers send nothing."""
    if in_transaction(driver) is False:
        return end(*args)
    return run_statement(backend, driver, None, text, None, end, *args)
