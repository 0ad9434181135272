"""Wraps the methods of libraries that offer no hook."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from cmdstat._faults import log_fault

Method: TypeAlias = Callable[..., Any]


def wrap(owner: object, name: str, make_wrapper: Callable[[Method], Method]) -> None:
    """Replaces a method with its wrapper. A version of the library that lacks it is logged."""
    try:
        method = getattr(owner, name)
        setattr(owner, name, functools.wraps(method)(make_wrapper(method)))
    except Exception:
        log_fault(f"wrap the method {name}, whose calls go unreported")
