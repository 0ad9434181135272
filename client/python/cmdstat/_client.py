"""The process's client: its settings, its start and its end."""

import atexit
import multiprocessing
import multiprocessing.queues
import multiprocessing.util
import os
import sys
from typing import NamedTuple

from cmdstat import _native
from cmdstat._faults import logger
from cmdstat._patch import Method, wrap


class Settings(NamedTuple):
    address: str | None = None
    key_file: str | os.PathLike[str] | None = None
    service: bytes | None = None
    application: bytes | None = None
    parameters: bool = False
    enabled: bool = True


class Stats(NamedTuple):
    """What has become of this process's events. The rest are in a batch that has yet to leave."""

    events: int
    sent: int
    dropped: int


_settings = Settings()


def configure(
    *,
    address: str | None = None,
    key_file: str | os.PathLike[str] | None = None,
    service: str | None = None,
    application: str | None = None,
    parameters: bool = False,
    enabled: bool = True,
) -> None:
    """Replaces all settings, also for the backends that exist. No program has to call it.

    `address`, `key_file` and `service` default to `CMDSTAT_ADDRESS`, `CMDSTAT_KEY_FILE` and
    `CMDSTAT_SERVICE`, and `application` to the program's name. With `parameters`, bind values are
    sent too. A malformed address or a bad key file raises `ValueError`, and changes nothing.
    """
    global _settings
    settings = Settings(
        address,
        key_file,
        None if service is None else os.fsencode(service),
        None if application is None else os.fsencode(application),
        parameters,
        enabled,
    )
    _native.open(_with_defaults(settings), replace=True)
    _settings = settings


def start() -> None:
    """Starts the client unless it runs. That may wait for a name server, so do it at start-up."""
    if _native.is_open():
        return
    settings = _with_defaults(_settings)
    try:
        _native.open(settings, replace=False)
    except ValueError as error:
        # The log's handlers may run statements, so a client must be in place first.
        _native.open(settings._replace(enabled=False), replace=False)
        logger.warning("cmdstat reports nothing: %s", error)


def stats() -> Stats:
    """How many events the latest client was given, has sent and had to drop."""
    return Stats(*_native.stats())


def _with_defaults(settings: Settings) -> Settings:
    if settings.service is None:
        settings = settings._replace(service=os.environb.get(b"CMDSTAT_SERVICE", b""))
    if settings.application is None:
        settings = settings._replace(application=os.fsencode(_program_name()))
    return settings


def _program_name() -> str:
    folder, name = os.path.split(sys.argv[0] if sys.argv else "")
    if name == "__main__.py":
        return os.path.basename(folder)
    return "python" if name in ("", "-", "-c", "-m") else name


def _close_when_child_ends(_owner: object = None) -> None:
    """A forked child of `multiprocessing` ends by `os._exit`, and runs only these finalisers."""
    multiprocessing.util.Finalize(None, _native.close, exitpriority=-sys.maxsize)
    wrap(multiprocessing.queues.SimpleQueue, "put", _flush_before)


def _flush_before(put: Method) -> Method:
    """A pool kills its workers once it has their results, so their events must leave first."""

    def put_after_flush(queue: object, result: object) -> None:
        _native.flush()
        put(queue, result)

    return put_after_flush


# Early, because the rest of Python's exit is slow and handles no signal. The native module closes
# any client that starts after this.
atexit.register(_native.close)
multiprocessing.util.register_after_fork(start, _close_when_child_ends)
if multiprocessing.parent_process() is not None:
    _close_when_child_ends()
