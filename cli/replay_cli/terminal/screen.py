"""Writing to a terminal. Text from a run is data: it never reaches the terminal as a control sequence."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from replay_cli import phrases

if TYPE_CHECKING:
    from replay.wording import Suggestion

T = TypeVar("T")

_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_OUTCOME_COLOURS = {"passed": "green", "failed": "red", "ungraded": "dim", "running": "dim"}


class Painted(str):
    """Text that is safe already, and may hold our own colours."""


def safe(text: object, *, lines: bool = False) -> str:
    """Shows control characters as escapes. With `lines`, line breaks stay."""
    if isinstance(text, Painted):
        return text
    return _UNSAFE.sub(lambda found: found[0] if lines and found[0] == "\n" else ascii(found[0])[1:-1], str(text))


def paint(text: object, style: str, *, err: bool = False) -> Painted:
    """`style` is a colour, `bold` or `dim`, or several with spaces between."""
    stream = sys.stderr if err else sys.stdout
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return Painted(safe(text))
    words = style.split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    return Painted(click.style(safe(text), fg=colour, bold="bold" in words or None, dim="dim" in words or None))


def say(*parts: object) -> None:
    """One line. Each part is made safe, unless it came from `paint`."""
    _write("".join(map(safe, parts)).rstrip(" "))


def block(text: str, indent: str = "  ") -> None:
    for line in text.split("\n"):
        say(indent, line)


def heading(text: str) -> None:
    say()
    say(paint(text, "bold"))


def _write(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(line.encode(encoding, "replace").decode(encoding))


def width() -> int:
    return max(60, shutil.get_terminal_size((120, 24)).columns)


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[int] = (), indent: str = ""
) -> None:
    """Aligned columns that never wrap, so that each row stays one line for grep. `right` aligns those right."""
    from rich.cells import cell_len

    cells = [[Painted(safe("" if cell is None else cell)) for cell in row] for row in rows]
    if header:
        cells.insert(0, [paint(name, "dim") for name in header])
    lengths = [[cell_len(click.unstyle(cell)) for cell in row] for row in cells]
    widths = [max(column) for column in zip(*lengths, strict=True)]
    for row, used in zip(cells, lengths, strict=True):
        padded = [
            " " * (room - length) + cell if at in right else cell + " " * (room - length)
            for at, (cell, length, room) in enumerate(zip(row, used, widths, strict=True))
        ]
        say(indent, Painted("  ".join(padded)))


def print_json(result: object) -> None:
    import msgspec

    text = json.dumps(msgspec.to_builtins(result), indent=2, ensure_ascii=False)
    is_utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    unsafe = r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]" if is_utf8 else r"[^\x00-\x7e]"
    click.echo(re.sub(unsafe, lambda found: json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f"), text))


def present(result: T, as_json: bool, as_text: Callable[[T], None]) -> None:
    (print_json if as_json else as_text)(result)


# Parts that many results have


def outcome(status: str, passed: bool | None, outage: str | None = None) -> Painted:
    word = phrases.outcome(status, passed, outage)
    return paint(word, _OUTCOME_COLOURS.get(word, "yellow"))


def warnings(found: Sequence[str]) -> None:
    if found:
        say()
    for warning in found:
        first, *rest = warning.split("\n")
        say(paint("Warning: ", "yellow"), first)
        for line in rest:
            say(line)


def suggestions(found: Sequence["Suggestion"]) -> None:
    if found:
        heading("Next")
    for suggestion in found:
        say("  ", suggestion.why, ":" if suggestion.command else "")
        if suggestion.command:
            say("    ", paint(with_store(suggestion.command), "cyan"))


def with_store(command: str) -> str:
    """A suggested command gets the --store that this one had."""
    context = click.get_current_context(silent=True)
    store = context and context.params.get("store")
    if not (store and command.startswith("replay ")):
        return command
    start, redirect, file = re.split(r"( > )(?=[^\s']+$)|$", command, maxsplit=1)
    return f"{start} --store {shlex.quote(str(store))}{redirect or ''}{file}"


def readable(value: Any) -> str:
    """A plain value in full: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
