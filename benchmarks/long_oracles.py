"""Correct model steps for `long_systems`, at one model call each. The librarian and its tool have none."""

import replay
from benchmarks.long_systems import LONGEST, entry_after, total_after


@replay.model
def expert(reply):
    return reply


def clerk(k, brief):
    return expert(total_after(k, brief))


def decide(messages):
    return expert(entry_after(messages))


globals().update({f"clerk_{k}": clerk for k in range(1, LONGEST + 1)})
