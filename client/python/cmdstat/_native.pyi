from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import Literal, ParamSpec, TypeAlias, TypeVar, final

from cmdstat._client import Settings

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Dialect: TypeAlias = Literal["postgres", "mysql", "sqlite", "redis", "http", "raw"]

VERSION: str
CONTEXT: ContextVar[Context]

@final
class Backend:
    """A connection or worker that runs one command at a time.

    It is in the activity view from its first command until it is closed or freed. A `pooled` one
    stands for any number of them: all its running commands show, and nothing shows while it idles.
    `service` and `application` default to those of `configure`. Its commands are sampled as waiting
    for `wait`, such as `Redis`, or else as on the CPU.
    """

    def __new__(
        cls,
        dialect: _Dialect,
        *,
        database: str | None = None,
        user: str | None = None,
        service: str | None = None,
        application: str | None = None,
        pooled: bool = False,
        wait: str = "",
    ) -> Backend: ...
    def timed(self, command: str | bytes, parameters: object = None) -> Timer:
        """A timer for a `with` block, or for each call of the function that it decorates.

        `parameters` are the bind values, which are read only after `configure(parameters=True)`.
        """

    def start(self, command: str | bytes, parameters: object = None) -> Timer:
        """A timer that runs already. End it with `finish` or `fail`."""

    def record(
        self,
        command: str | bytes,
        seconds: float,
        rows: int | None = None,
        *,
        error: BaseException | str | None = None,
        counters: dict[str, int] | None = None,
    ) -> None:
        """Reports a command that has been timed already."""

    def set_in_transaction(self, open: bool) -> None:
        """Says whether the backend is `idle in transaction` between its commands."""

    def close(self) -> None:
        """Takes it out of the activity view, until it is used again."""

@final
class Timer:
    """Times one command at a time. If it is freed while it runs, that fails as `abandoned`."""

    @property
    def rows(self) -> int:
        """The rows that the command returned or changed. A negative number counts as 0."""

    @rows.setter
    def rows(self, rows: int | None) -> None: ...
    def finish(self, rows: int | None = None) -> None:
        """The command succeeded."""

    def fail(self, error: BaseException | str) -> None:
        """The command failed. Of an exception, only its SQLSTATE or its class's name is sent."""

    def discard(self) -> float:
        """Stops without reporting the command, and returns the seconds that it ran."""

    def _add_seconds(self, seconds: float) -> None: ...
    def __enter__(self) -> Timer: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def __call__(
        self, function: Callable[_Arguments, _Result]
    ) -> Callable[_Arguments, _Result]: ...

@final
class Context:
    def __new__(cls, tags: dict[str, object], route: Route | None) -> Context: ...
    @property
    def tags(self) -> list[tuple[str, str]]: ...
    @property
    def route(self) -> Route | None: ...

@final
class Route:
    def __new__(cls, finder: Callable[[], str | None]) -> Route: ...
    @property
    def finder(self) -> Callable[[], str | None] | None:
        """`None` once the route has a name."""

    def find(self) -> str | None:
        """Its name, which it takes from the finder if it has none yet."""

    def settle(self, name: str) -> str:
        """Gives it this name unless it has one, and returns the name that stands."""

def open(settings: Settings, replace: bool) -> None: ...
def is_open() -> bool: ...
def flush() -> None:
    """Sends every event so far, and waits for that, ten seconds at most."""

def close() -> None:
    """Flushes, and tells the collector that this client has ended. A later event starts another.

    It is called at exit, so only a process that ends by `os._exit` or by a signal needs it.
    """

def stats() -> tuple[int, int, int]: ...
