"""The cost of an event. Each line of input names a case, and is answered with its CPU nanoseconds
an event, of all threads and with the sends. The last answer is the number of cmdstat's events."""

import socket
import sys
import time

import cmdstat
from datadog.dogstatsd.base import DogStatsd

REPEATS = 20
ROUTE = "/carts/{cart}"
TEXTS = [f"SELECT id, name, price, stock FROM products_{n} WHERE id = %s" for n in range(1000)]
NAMES = [f"db.query.products_{n}" for n in range(1000)]

sink = socket.socket(type=socket.SOCK_DGRAM)
sink.bind(("127.0.0.1", 0))
statsd = DogStatsd(*sink.getsockname(), disable_buffering=False, disable_telemetry=True)
backend = cmdstat.Backend("postgres", database="shop")


def datadog() -> None:
    for name in NAMES * REPEATS:
        statsd.timing(name, 0.25)


def datadog_tagged() -> None:
    tags = [f"route:{ROUTE}"]
    for name in NAMES * REPEATS:
        statsd.timing(name, 0.25, tags)


def datadog_timed() -> None:
    for name in NAMES * REPEATS:
        with statsd.timed(name):
            pass


def record() -> None:
    for text in TEXTS * REPEATS:
        backend.record(text, 0.00025, 1)


def timed() -> None:
    for text in TEXTS * REPEATS:
        with backend.timed(text) as timer:
            timer.rows = 1


CASES = {
    "datadog": datadog,
    "datadog, tagged": datadog_tagged,
    "datadog, timed": datadog_timed,
    "cmdstat": record,
    "cmdstat, tagged": cmdstat.tags(route=ROUTE)(record),
    "cmdstat, timed": timed,
}

for line in sys.stdin:
    started = time.process_time_ns()
    CASES[line.strip()]()
    statsd.flush()
    cmdstat.flush()
    print((time.process_time_ns() - started) / (REPEATS * len(TEXTS)), flush=True)
print(cmdstat.stats().events)
