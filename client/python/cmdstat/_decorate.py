"""Makes a context manager a decorator of plain and of `async` functions."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def decorate(
    function: Callable[Arguments, Result], new_manager: Callable[[], AbstractContextManager[Any]]
) -> Callable[Arguments, Result]:
    """Runs each call of the function within a manager of its own."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"cmdstat cannot decorate {function!r}, because a generator runs after its call has "
            "returned: put a `with` block around the loop that reads it"
        )

    if inspect.iscoroutinefunction(function):

        @functools.wraps(function)
        async def run_async(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            with new_manager():
                return await function(*args, **kwargs)

        return cast("Callable[Arguments, Result]", run_async)

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with new_manager():
            return function(*args, **kwargs)

    return run
