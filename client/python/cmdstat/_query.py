"""The text of a query that is not a string: psycopg 2 and 3 also take bytes and composed SQL."""

from typing import Any

UNKNOWN = "(unreadable)"


def query_text(query: object, connection: object) -> str:
    """A query's text, with a placeholder for each value that was composed into it."""
    if isinstance(query, str):
        return query
    try:
        return _text(query, connection)
    except Exception:
        # The driver is about to refuse the query, or the connection is closed.
        return UNKNOWN


def _text(query: Any, connection: Any) -> str:
    if isinstance(query, bytes):
        return query.decode(getattr(connection.info, "encoding", "utf-8"), "replace")
    # By name, so that neither driver has to be installed.
    classes = {base.__name__ for base in type(query).__mro__}
    if "Composed" in classes:
        return "".join(_text(part, connection) for part in query)
    if "Template" in classes:
        return "".join(_template_part(part, connection) for part in query)
    if classes & {"SQL", "Identifier", "Placeholder"}:
        return str(query.as_string(connection))
    if "Composable" in classes:
        return "$1"
    raise TypeError("not a query")


def _template_part(part: Any, connection: Any) -> str:
    """A part of a template string. Only the formats `i` and `q` make a value part of the SQL."""
    if isinstance(part, str):
        return part
    if part.format_spec == "i" and isinstance(part.value, str):
        return '"' + part.value.replace('"', '""') + '"'
    return _text(part.value, connection) if part.format_spec in ("i", "q") else "$1"
