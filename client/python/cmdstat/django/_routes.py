"""Django's routes as templates. Those of `re_path` are regular expressions, and a tag would end at
their first question mark."""

import re
from functools import lru_cache
from typing import Any

from django.urls.resolvers import RegexPattern

_TOKEN = re.compile(
    r"""
      (?P<open> \( (?: \?P<(?P<name>\w+)> | (?P<plain>\?:) | (?P<assertion>\?) )? )
    | (?P<close> \) )
    | (?P<variable> \[ \^? \]? (?: \\. | [^]] )* \] | \\[dDsSwW] | \.(?=[*+]) )
    | (?P<syntax> [$^?*+] | \{[\d,]+\} | \\[AbBzZ] )
    | \\? (?P<literal> . )
    """,
    re.VERBOSE | re.DOTALL,
)


def route_of(match: Any) -> str:
    """The template of a `ResolverMatch`. The parts that come from `path` stay as they are."""
    if not match.tried:
        return template_of(match.route)
    patterns = (entry.pattern for entry in match.tried[-1])
    return "/" + "".join(
        template_of(str(pattern))[1:] if isinstance(pattern, RegexPattern) else str(pattern)
        for pattern in patterns
    )


@lru_cache(maxsize=4096)
def template_of(route: str) -> str:
    """`^orders/(?P<pk>[0-9]+)/?$` as `/orders/<pk>/`."""
    parts: list[str] = []
    # For each open group: where it starts in `parts`, and what stands for it unless its text does.
    groups: list[tuple[int, str | None]] = []
    for token in _TOKEN.finditer(route):
        if token["open"]:
            stand_in = "" if token["assertion"] else f"<{token['name'] or 'var'}>"
            groups.append((len(parts), None if token["plain"] else stand_in))
        elif token["close"] and groups:
            start, replacement = groups.pop()
            if replacement is not None:
                parts[start:] = [replacement]
        elif token["variable"] and parts[-1:] != ["<var>"]:
            parts.append("<var>")
        elif token["literal"]:
            parts.append(token["literal"])
    return "/" + "".join(parts).removeprefix("/")
