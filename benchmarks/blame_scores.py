"""What the benchmarks of `blame` count, and the table that they print."""

import statistics
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import in_process

FEWEST_EXACT, MOST_WRONG = 0.95, 0.02


class Score(NamedTuple):
    verdict: str
    exact: bool
    wrong: bool
    """It names a step that is not at fault."""
    replays: int
    calls: int
    """Of models, with the oracle's."""


@contextmanager
def fresh_runner():
    with tempfile.TemporaryDirectory() as folder, in_process.runner(Path(folder) / "replay.db") as runner:
        yield runner


def blamed(runner, run, **substitutes):
    """The run's `RunBlame`, and the model calls that it took."""
    before = len(runner.started)
    found = in_process.blame(runner, run, **substitutes)
    return found, runner.cost(runner.started[before:]).model_calls


def scored(found, calls, planted):
    named = {culprit.step for culprit in found.cause}
    return Score(found.verdict, named == set(planted), not named <= set(planted), found.replays, calls)


def found_exact(score):
    return score.verdict == "found" and score.exact


def found_wrong(score):
    return score.verdict == "found" and score.wrong


SHARES = {
    "Found, exact": found_exact,
    "Found, in part": lambda score: score.verdict == "found" and not (score.exact or score.wrong),
    "Found, wrong": found_wrong,
    "Tentative, at fault": lambda score: score.verdict == "tentative" and not score.wrong,
    "Tentative, not at fault": lambda score: score.verdict == "tentative" and score.wrong,
    "Inconclusive": lambda score: score.verdict == "inconclusive",
    "Not found": lambda score: score.verdict == "not_found",
}


def mean(scores, of):
    return statistics.mean(getattr(each, of) if isinstance(of, str) else of(each) for each in scores)


def print_line(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*names):
    print_line("", *names)
    print("|---" * (len(names) + 1) + "|")


def print_score_heading():
    print_heading("Runs", *SHARES, "Mean replays", "Mean calls")


def print_scores(name, scores):
    shares = (f"{mean(scores, test):.1%}" for test in SHARES.values())
    print_line(name, len(scores), *shares, f"{mean(scores, 'replays'):.0f}", f"{mean(scores, 'calls'):,.0f}")


def at_most(what, value, target):
    """The targets missed: this one, or none."""
    return [f"{what}: {value:.4g}, against at most {target}"] * (value > target)


def at_least(what, value, target):
    return [f"{what}: {value:.4g}, against at least {target}"] * (value < target)


def finish(missed):
    sys.exit("\n".join(f"Missed. {each}" for each in missed) or 0)
