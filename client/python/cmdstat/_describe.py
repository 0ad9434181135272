"""Exceptions and bind values as text. The native module calls these functions by name."""

import reprlib
from collections.abc import Mapping
from itertools import islice

from cmdstat._faults import log_fault

_MAX_PARAMETERS = 100
_MYSQL_DRIVERS = ("MySQLdb", "aiomysql", "asyncmy", "mysql", "pymysql")

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 200


def error_code(error: object) -> str:
    """The database's code for an error, or else its class's name. A message may hold a secret."""
    if isinstance(error, str):
        return error
    if isinstance(error, GeneratorExit):
        return "abandoned"
    try:
        # Django and SQLAlchemy raise their own exceptions from the driver's.
        cause = error
        for _ in range(3):
            if code := _database_code(cause):
                return str(code)
            cause = getattr(cause, "__cause__", None)
    except Exception:
        log_fault("read an error's code")
    return type(error).__name__


def _database_code(error: object) -> str | int | None:
    if type(error).__module__.partition(".")[0] in _MYSQL_DRIVERS:
        number = next(iter(getattr(error, "args", ())), None)
        return number if isinstance(number, int) else None
    for name in ("sqlstate", "pgcode", "sqlite_errorname"):
        if isinstance(code := getattr(error, name, None), str):
            return code
    return None


def parameters_text(values: object) -> str:
    """Bind values as `$1 = 7, $2 = 'red'`. An iterator is the driver's to consume, so not read."""
    try:
        if isinstance(values, Mapping):
            named = list(islice(values.items(), _MAX_PARAMETERS))
        elif isinstance(values, list | tuple):
            named = [(f"${at}", value) for at, value in enumerate(values[:_MAX_PARAMETERS], 1)]
        else:
            return ""
        return ", ".join(f"{name} = {_short.repr(value)}" for name, value in named)
    except Exception:
        log_fault("print bind values")
        return ""
