"""What the commands that experiment on a suite have in common: options, figures, and the end of a result."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

import click

from replay.wording import count, glimpse, listing
from replay_cli import options, phrases, screen

if TYPE_CHECKING:
    from replay.structure.results import Interval, SuiteResult

F = TypeVar("F", bound=Callable[..., Any])

_MISHAPS = 8


def _groups(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    groups = dict(group.partition("=")[::2] for group in given)
    if len(groups) < len(given) or not all([*groups, *groups.values()]):
        raise click.BadParameter("expected NAME=A,B, with a different name for each group")
    return groups


def _stack(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


choosing = _stack(
    click.option("--modules", metavar="A,B", help="Measure only these. A+B is two turned off together."),
    click.option(
        "--group", "groups", multiple=True, callback=_groups, metavar="NAME=A,B", help="Treat these as one module."
    ),
    click.option("--metric", default="passed", metavar="NAME", help="A metric of the check. Default: passed."),
    click.option("--lower-is-better", is_flag=True, help="The metric counts something bad."),
)
measuring = _stack(
    options.check,
    options.config,
    click.option("--off", multiple=True, metavar="NAME", help="Hold this module off throughout."),
    click.option("--split", type=click.Choice(["dev", "held-out"]), help="Use one part of the suite, cut by family."),
    click.option("--unit", type=click.Choice(["task", "family"]), help="Default: family, if there are five or more."),
    click.option("--share/--no-share", default=True, help="Reuse the steps that configurations have in common."),
    options.spending,
    options.scheduler,
    options.continuing,
    options.common,
)
this_suite = click.option("--this-suite", is_flag=True, help="Ask about these very tasks, not new ones like them.")


def level(value: float | None, metric: str) -> str:
    return "" if value is None else f"{value:.1%}" if metric == "passed" else _number(value)


def change(value: float | None, metric: str) -> str:
    """For `passed`, in points."""
    if not value:
        return "" if value is None else "0"
    return ("+" if value > 0 else "-") + (f"{abs(value) * 100:.1f}" if metric == "passed" else _number(abs(value)))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else format(Decimal(f"{value:.3g}"), "f")


def span(interval: "Interval | None", metric: str, write: Callable[[float, str], str] = change) -> str:
    if interval is None:
        return "none"
    return "exact" if interval[0] == interval[1] else " to ".join(write(end, metric) for end in interval)


def word(verdict: str) -> screen.Painted:
    return screen.paint(verdict, phrases.colour(verdict))


def opening(result: "SuiteResult") -> bool:
    """False if there is no more to show."""
    screen.say(screen.paint(result.answer, "bold"))
    screen.say(screen.paint(result.question, "dim"))
    if result.dry_run:
        if cost := result.planned_cost:
            parts = [count(cost.model_calls, "model call"), screen.duration(cost.seconds)]
            parts += [] if cost.money is None else [f"{cost.money:.4f} at your prices"]
            screen.say(f"Going by the recorded runs, with nothing shared: {listing(parts)}.")
        screen.warnings(result.warnings)
    return not result.dry_run


def basis(result: "SuiteResult") -> str:
    part = f" of the {result.split} part" if result.split else ""
    size = f"{count(result.tasks, 'task')}{part}, {count(result.repeats, 'repeat')}."
    if result.scope == "this_suite":
        return f"{size} Intervals are 95%, for these very tasks."
    units = f"the {result.units} families" if result.unit == "family" else "the task"
    return f"{size} Intervals are 95%, for new tasks like these, with {units} as the unit."


def closing(result: "SuiteResult") -> None:
    screen.say()
    screen.say(basis(result))
    if result.held_out_looks:
        screen.say(f"The held-out part has now been looked at {count(result.held_out_looks, 'time')}.")
    shared = f" Sharing saved {result.calls_saved:.0%} of the model calls." if result.calls_saved else ""
    screen.say(f"Cost: {screen.cost(result.cost)}.{shared}")
    _mishaps(result)
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _mishaps(result: "SuiteResult") -> None:
    if not result.mishaps:
        return
    screen.heading("Runs that did not finish. An outage is void, and any other counts as a failure")
    tally = Counter((each.configuration, each.kind) for each in result.mishaps)
    firsts = {(each.configuration, each.kind): each for each in reversed(result.mishaps)}
    rows = [
        (*key, number, f"task {each.task}" + (f", run {each.run}" if each.run else ""), glimpse(each.error, 60))
        for key, number in tally.most_common(_MISHAPS)
        for each in [firsts[key]]
    ]
    screen.table(["configuration", "ending", "runs", "first", ""], rows, right=[2], indent="  ")
    if len(tally) > _MISHAPS:
        screen.say(f"  and {len(tally) - _MISHAPS} more kinds, which --json lists")
