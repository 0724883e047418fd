"""What the commands that read labels print alike: shares, and agreement."""

from collections.abc import Sequence

from replay.labels.authors import AuthorAgreement
from replay.wording import count, listing
from replay_cli import phrases
from replay_cli.terminal import screen

_BAR = 20


def bar(share: float) -> screen.Painted:
    return screen.paint("█" * max(round(share * _BAR), share > 0), "cyan")


def agreements(found: Sequence[AuthorAgreement]) -> None:
    for pair in found:
        screen.heading(f"Agreement of {listing(pair.authors)}, on {count(pair.runs, 'run')}")
        screen.table(
            [], [("step", *phrases.agreement(pair.step)), ("agent", *phrases.agreement(pair.agent))], indent="  "
        )
        if pair.disputed:
            screen.say(f"  They name different steps in: {listing(pair.disputed)}.")
