"""Keeps this package's own faults out of the application."""

import logging

logger = logging.getLogger("cmdstat")

_logged: set[str] = set()


def log_fault(attempt: str) -> None:
    """Logs the exception that is being handled, only the first time that this attempt fails."""
    if attempt not in _logged:
        _logged.add(attempt)
        logger.warning("cmdstat could not %s", attempt, exc_info=True)
