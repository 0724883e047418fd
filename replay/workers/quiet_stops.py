"""Keeps Python from reporting a run's stop as an error that nobody handled.

A stop is raised in every task, callback and generator that goes on to make a call, and the command says why, once.
"""

import logging
import sys

from replay.engine.context import Stop
from replay.engine.outages import chain


def install() -> None:
    """For good, since tasks are collected after their run has ended. Only a worker does this."""
    for name in ("asyncio", "concurrent.futures"):
        logging.getLogger(name).addFilter(lambda record: not _comes_of_a_stop(record.exc_info and record.exc_info[1]))
    report = sys.unraisablehook
    sys.unraisablehook = lambda found: None if _comes_of_a_stop(found.exc_value) else report(found)


def _comes_of_a_stop(error: object) -> bool:
    return isinstance(error, BaseException) and any(isinstance(link, Stop) for link in chain(error))
