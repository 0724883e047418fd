"""Where two values differ, as a line from each."""

from collections.abc import Sequence

from replay.values.differences import Difference
from replay_cli.terminal import screen


def differences(what: str, found: Sequence[Difference], most: int, indent: str = "    ") -> None:
    for difference in found[:most]:
        before, after = difference.excerpts(screen.width() - len(indent) - 4)
        screen.say(indent, screen.paint(".".join(filter(None, [what, difference.path])), "dim"))
        screen.say(indent, screen.paint(f"- {before}", "red"))
        screen.say(indent, screen.paint(f"+ {after}", "green"))
    if len(found) > most:
        screen.say(indent, screen.paint(f"and more in its {what}", "dim"))
