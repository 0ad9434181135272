"""Reports an application's statements and requests to a cmdstat collector.

The modules `django`, `sqlalchemy`, `psycopg`, `asyncpg`, `asgi` and `wsgi` do it for those
libraries. Anything else is timed by hand:

    cache = cmdstat.Backend("redis")
    with cmdstat.tags(job="nightly"), cache.timed("GET cart") as timer:
        timer.rows = 1
"""

from cmdstat._client import Stats, configure, stats
from cmdstat._native import VERSION, Backend, Timer, close, flush
from cmdstat._tags import tags

__all__ = ["Backend", "Stats", "Timer", "close", "configure", "flush", "stats", "tags", "timed"]
__version__ = VERSION

_OWN_WORK = Backend("raw", pooled=True)


def timed(name: str) -> Timer:
    """Times a `with` block, or each call of the function that it decorates.

    The name is stored as it is, so it must hold no ids and no secrets.
    """
    return _OWN_WORK.timed(name)
