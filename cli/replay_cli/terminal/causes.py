"""What `batch`, `blame` and `recheck` print alike."""

from collections.abc import Sequence

from replay.causes.results import BatchResult, Spending, SwapResult
from replay.wording import count
from replay_cli import phrases
from replay_cli.terminal import screen


def verdict(word: str) -> screen.Painted:
    return screen.paint(word.replace("_", " "), phrases.colour(word))


def grounds(result: SwapResult | BatchResult) -> None:
    """The checks that a verdict passed, and the metrics of both arms."""
    if result.checks:
        screen.say(phrases.checks(result.checks))
    if rows := phrases.metrics(result.metrics):
        screen.say()
        screen.table(phrases.METRICS_HEADER, rows, indent="  ")


def left_out(heading: str, reasons: Sequence[tuple[int, str]]) -> None:
    """Each reason once, with its runs."""
    runs: dict[str, list[int]] = {}
    for run, reason in reasons:
        runs.setdefault(reason, []).append(run)
    if runs:
        screen.heading(heading)
    for reason, these in runs.items():
        names_itself = len(these) == 1 and reason.startswith(f"Run {these[0]} ")
        screen.block(reason if names_itself else f"{phrases.runs(these).capitalize()}: {reason}")


def ending(result: Spending) -> None:
    screen.warnings(result.warnings)
    screen.say()
    if estimate := result.estimate:
        calls = f", and at most about {count(estimate.most_model_calls, 'model call')}. --max-calls sets a limit"
        trials = f"{estimate.fewest_trials:,} to {count(estimate.most_trials, 'trial')}"
        screen.say(f"It would take {trials}{calls if estimate.most_model_calls else ''}.")
    else:
        screen.say(f"Cost: {phrases.cost(result.cost)}.")
    screen.suggestions(result.next)
