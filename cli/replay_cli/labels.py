"""What the commands that read labels have in common: whose they take, and how shares and agreement are shown."""

from collections.abc import Sequence

import click

from replay.labels.authors import AuthorAgreement
from replay.labels.standing import GIVERS
from replay.stats.agreement import Agreement
from replay.wording import count, listing
from replay_cli import options, screen

_BAR = 20

source = click.option(
    "--source",
    type=click.Choice(list(GIVERS)),
    help="Whose labels. Default: people's, else experiments', else judges'.",
)
_author = click.option("--author", metavar="NAME", help="Only this person's or this judge's labels.")
_cluster = click.option("--cluster", metavar="NAME", help="A cluster, an agent or a hand-off, from `replay clusters`.")


def whose(function: options.F) -> options.F:
    return source(_author(function))


def labelled_runs(function: options.F) -> options.F:
    """The options that choose runs by their labels."""
    return _cluster(options.runs(whose(function)))


def bar(share: float) -> screen.Painted:
    return screen.paint("█" * max(round(share * _BAR), share > 0), "cyan")


def agreements(found: Sequence[AuthorAgreement]) -> None:
    for pair in found:
        screen.heading(f"Agreement of {listing(pair.authors)}, on {count(pair.runs, 'run')}")
        screen.table([], [("step", *figures(pair.step)), ("agent", *figures(pair.agent))], indent="  ")
        if pair.disputed:
            screen.say(f"  They name different steps in: {listing(pair.disputed)}.")


def figures(found: Agreement) -> tuple[str, str, str]:
    return (
        f"{found.matches} of {found.total} ({found.accuracy:.0%})",
        "95% interval {:.0%} to {:.0%}".format(*found.interval),
        "no kappa" if found.kappa is None else f"kappa {found.kappa:.2f}",
    )
