"""The rows that the call sites work on."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from typing import Any
from uuid import UUID

Row = dict[str, Any]

SIZES = [1, 2, 3, 5, 8, 1, 13, 40, 2, 4, 1, 6, 1, 120, 1, 3]

_ids = count(1)
_random = random.Random(1)


def row() -> Row:
    """A row with a new key. Each other column is NULL in a third of the rows."""
    number = _random.randint(-100_000, 100_000)
    values = {
        "name": f"it's hunter{number}",
        "stock": number,
        "price": Decimal(number) / 100,
        "active": number % 2 == 0,
        "seen": datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=number),
        "token": UUID(int=_random.getrandbits(128)),
        "details": {"hunter": number},
    }
    nullable = {name: _random.choice([value, value, None]) for name, value in values.items()}
    return {"id": next(_ids), **nullable}


def batches() -> Iterator[list[Row]]:
    for size in SIZES:
        yield [row() for _ in range(size)]


def ids(rows: list[Row]) -> list[int]:
    return [row["id"] for row in rows]
