"""The random generators of a process, and giving them fresh seeds."""

import gc
import random
import sys
from collections.abc import Iterable
from typing import Any


def generators() -> list[Any]:
    """Python's and numpy's, other than those that the garbage collector has frozen."""
    sorts: tuple[type, ...] = (random.Random,)
    if numpy := sys.modules.get("numpy.random"):
        sorts += (numpy.RandomState, numpy.Generator)
    return [each for each in gc.get_objects() if issubclass(type(each), sorts)]


def reseed(own: Iterable[Any]) -> None:
    """These, and the global generators of Python, numpy and torch."""
    for generator in own:
        if hasattr(generator, "bit_generator"):
            generator.bit_generator.state = type(generator.bit_generator)().state
        else:
            generator.seed()
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()
