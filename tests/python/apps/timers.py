"""Commands that are timed by hand, with good and with odd values."""

import asyncio
import contextvars
import inspect
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

import cmdstat

raises = unittest.TestCase().assertRaises
backend = cmdstat.Backend("raw")

backend.record("recorded", 1.5, 3, counters={"reads": 7})
timer = backend.start("by hand")
timer.finish(2)
timer.finish(2)
backend.start("by code").fail("57014")
backend.start("abandoned")
backend.start("discarded").discard()
with raises(KeyError), backend.timed("failing"):
    raise KeyError("hunter")

backend.record(b"bytes", float("nan"), -1)
backend.record(b"bytes", -1, "many")
backend.record("surrogate \udc80", 0)
backend.record(None, 0)
backend.start(["hunter"]).finish()
with raises(ValueError):
    cmdstat.Backend("cobol")


@cmdstat.timed("inner")
def double(number):
    """Its own words."""
    return 2 * number


assert double.__doc__ == "Its own words."
with cmdstat.tags(job="outer"):
    with cmdstat.tags(job="inner"):
        double(1)
    with cmdstat.tags(job=None):
        double(1)
    assert double(number=2) == 4


def generator():
    with cmdstat.tags(job="generator"):
        yield


with raises(TypeError):
    cmdstat.timed("generator")(generator)
moved = generator()
contextvars.copy_context().run(next, moved)
assert list(moved) == []


@cmdstat.timed("nap")
async def nap():
    await asyncio.sleep(0.02)


async def nap_twice():
    await asyncio.gather(nap(), nap())


async def two_jobs():
    await asyncio.gather(*(cmdstat.tags(job=job)(nap_twice)() for job in ("first", "second")))


shared = cmdstat.tags(job="shared")


async def share():
    with shared:
        await asyncio.sleep(0)
    backend.record("untagged again", 0)


async def share_twice():
    await asyncio.gather(share(), share())


asyncio.run(share_twice())
assert inspect.iscoroutinefunction(nap)
asyncio.run(two_jobs())


@cmdstat.tags(job="threads")
@cmdstat.timed("threaded")
def threaded(_number):
    pass


sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(8) as threads:
    list(threads.map(threaded, range(8000)))


class Finaliser:
    def __del__(self, record=backend.record, error=KeyError):
        """Runs while Python takes its modules apart, too late to count. It must raise nothing."""
        record("finaliser", 0, error=error())


finaliser = Finaliser()
