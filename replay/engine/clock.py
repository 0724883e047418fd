"""The program's clock in a replay: it starts at the recorded time, and reused steps move it on.

What is sent to the world goes by the real one: see `real_time`.
"""

import sys
import time
from typing import Any

from replay.engine.real_time import is_for_the_world


def time_machine() -> Any:
    """Imports time-machine without pytest, which it would load for its plugin, at 200 ms."""
    if "time_machine" not in sys.modules and "pytest" not in sys.modules:
        modules: dict[str, Any] = sys.modules
        modules["pytest"] = None
        try:
            __import__("time_machine")
        finally:
            del modules["pytest"]
    return __import__("time_machine")


class ProgramClock:
    def __init__(self, start: float) -> None:
        self._travel = time_machine().travel(start, tick=True)
        self._traveller = self._travel.start()
        recorded, real = self._traveller.time_ns, time_machine().escape_hatch.time.time_ns
        # Every function that time-machine patches asks its traveller, straight from the caller's frame.
        self._traveller.time_ns = lambda: real() if is_for_the_world(sys._getframe().f_back) else recorded()

    def set(self, moment: float) -> None:
        self._traveller.move_to(moment)

    def advance(self, moment: float) -> None:
        if (behind := moment - time.time()) > 0:
            self._traveller.shift(behind)

    def stop(self) -> None:
        self._travel.stop()
