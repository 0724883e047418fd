import csv
import io
import re
import sys
from typing import Any

import click

import replay
from replay.ablation.results import CompareResult, RungMetric, RungResult
from replay.inputs.tables import as_cell
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen, suites
from replay_cli.terminal.plots import interval_plots

_CSV_HEADER = ["rung", "metric", "value", "low", "high", "change", "change_low", "change_high", "verdict"]


@click.command("compare")
@click.argument("system")
@options.tasks
@click.option("--ladder", required=True, metavar="FILE", help="The configurations, in TOML.")
@click.option(
    "--format", "form", type=click.Choice(["table", "markdown", "csv", "json"]), default="table", help="Default: table."
)
@click.option("--baseline", metavar="FILE", help="An earlier --json. Exit with 1 if a metric has worsened since.")
@click.option("--tolerance", type=float, default=0.0, metavar="AMOUNT", help="A loss that the gate lets through.")
@click.option("--k", type=int, metavar="K", help="For pass^k. Default: the number of repeats.")
@click.option("--timed", is_flag=True, help="Give time for a deterministic system too. Output then varies.")
@options.repeats
@options.this_suite
@options.measuring
def command(as_json: bool, form: str, **given: Any) -> None:
    """Measure a ladder of configurations of SYSTEM on every metric, each rung against the one before.

    \b
      replay compare team:solve --tasks tasks.jsonl --ladder ladder.toml
      replay compare team:solve --tasks tasks.jsonl --ladder ladder.toml --json > baseline.json
      replay compare team:solve --tasks tasks.jsonl --ladder ladder.toml --baseline baseline.json
    """
    with progress.shown() as shown:
        result = replay.compare(progress=shown, **given)
    as_text = render if result.dry_run else {"markdown": as_markdown, "csv": as_csv}.get(form, render)
    screen.present(result, as_json or form == "json", as_text)
    if result.gate is not None and not result.gate.passed:
        sys.exit(1)


def _extras(result: CompareResult, rung: RungResult) -> dict[str, float | None]:
    repeated = {f"pass^{result.k}": rung.pass_k, "flakiness": rung.flakiness} if result.k else {}
    return repeated | ({"crashes": rung.crashes} if any(each.crashes for each in result.rungs) else {})


def _matrix(result: CompareResult) -> list[list[str]]:
    """With its header. A star marks a change whose interval leaves out zero."""

    def entry(cell: RungMetric, metric: str) -> str:
        star = "*" if cell.verdict in ("helps", "hurts") else ""
        change = "" if cell.change is None else f" ({phrases.change(cell.change, metric)}{star})"
        return phrases.level(cell.value, metric) + change

    rows = [
        [
            rung.name,
            *(entry(rung.metrics[metric], metric) for metric in result.metrics),
            *(phrases.level(value, name) for name, value in _extras(result, rung).items()),
        ]
        for rung in result.rungs
    ]
    return [["rung", *result.metrics, *_extras(result, result.rungs[0])], *rows]


def _changes(result: CompareResult, metric: str) -> list[list[str]]:
    cells = {rung.name: rung.metrics[metric] for rung in result.rungs[1:]}
    if metric in result.costs and not any(cell.change for cell in cells.values()):
        return []
    return [
        [
            metric,
            name,
            phrases.change(cell.change, metric),
            phrases.span(cell.change_interval, metric),
            cell.verdict or "",
        ]
        for name, cell in cells.items()
    ]


def _regressions(result: CompareResult) -> list[str]:
    return [
        f"{each.rung}: {each.metric} went from {phrases.level(each.baseline, each.metric)} "
        f"to {phrases.level(each.value, each.metric)}"
        for each in (result.gate.regressions if result.gate else ())
    ]


_LEGEND = "In brackets: the change from the rung before, with a * if its interval leaves out zero."


def render(result: CompareResult) -> None:
    if not suites.opening(result):
        return
    for line in _regressions(result):
        screen.say("  ", line)
    header, *rows = _matrix(result)
    screen.say()
    screen.table(header, rows)
    if len(result.rungs) > 1:
        screen.say(screen.paint(_LEGEND, "dim"))
        screen.say()
        changes = []
        for metric in result.metrics:
            cells = [rung.metrics[metric] for rung in result.rungs[1:]]
            plots = interval_plots([(cell.change or 0, cell.change_interval) for cell in cells])
            changes += [
                [*row[:4], plot, suites.word(row[4])]
                for row, plot in zip(_changes(result, metric), plots, strict=False)
            ]
        screen.table(["metric", "rung", "change", "interval", "", "verdict"], changes, right=[2])
    suites.closing(result)


def as_markdown(result: CompareResult) -> None:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", screen.safe(raw))

    def table(header: list[str], *rows: list[str]) -> None:
        screen.say()
        for row in (header, ["---"] * len(header), *rows):
            screen.say("| ", " | ".join(map(text, row)), " |")

    screen.say(f"**{text(result.answer)}**")
    table(*_matrix(result))
    if changes := [row for metric in result.metrics for row in _changes(result, metric)]:
        table(["metric", "rung", "change", "interval", "verdict"], *changes)
    for line in [f"{_LEGEND} {phrases.basis(result)}", *_regressions(result), *_cautions(result)]:
        screen.say()
        screen.say(text(line))


def _cautions(result: CompareResult) -> list[str]:
    looks = [f"Looks at the held-out part so far: {result.held_out_looks}."] if result.held_out_looks else []
    return looks + [f"Warning: {warning}" for warning in result.warnings]


def as_csv(result: CompareResult) -> None:
    """A row for each rung and metric. What has no place in one goes to standard error."""

    def text(name: str) -> str:
        return as_cell(screen.safe(name))

    rows: list[list[object]] = [[*_CSV_HEADER]]
    for rung in result.rungs:
        for metric, cell in rung.metrics.items():
            interval, change_interval = (each or ("", "") for each in (cell.interval, cell.change_interval))
            rows.append(
                [text(rung.name), text(metric), cell.value, *interval, cell.change, *change_interval, cell.verdict]
            )
        rows += [[text(rung.name), name, value, *[""] * 6] for name, value in _extras(result, rung).items()]
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(rows)
    screen.block(out.getvalue().rstrip("\n"), indent="")
    for line in [*[result.answer] * bool(result.gate or result.stopped), *_cautions(result)]:
        click.echo(screen.safe(line), err=True)
