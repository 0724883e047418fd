"""The results of `ablate`, `shapley` and `compare`."""

from replay.ablation.results import AblationResult, CompareResult, RungMetric, RungResult, ShapleyResult, SuiteResult
from replay.wording import count, glimpse, listing
from replay_cli import phrases
from replay_cli.phrases import basis, change, level, span
from replay_cli.web.markup import Element, Node, h
from replay_cli.web.views import parts
from replay_cli.web.views.accounts import Account
from replay_cli.web.views.plots import Axis, noise_floor

_MISHAPS = 30


def ablation(result: AblationResult) -> Account:
    metric, effects, floor = result.metric, result.modules.values(), result.noise_floor
    band = (-floor, floor) if floor else None
    axis = Axis([*(x.delta for x in effects), *(x.interval for x in effects), band])
    rows = (
        [
            [name, bool(x.absorbed_by) and h("div.muted", f"absorbed by {listing(x.absorbed_by)}")],
            level(x.without, metric),
            change(x.delta, metric),
            span(x.interval, metric),
            axis.effect(x.delta, x.interval, phrases.tone(x.verdict), floor=band),
            parts.badge(x.verdict),
            change(x.upkeep.model_calls, "calls"),
        ]
        for name, x in result.modules.items()
    )
    header = ["Module", "Score without", "Δ", "95% interval", _plot_title(floor), "Verdict", "Calls it adds"]
    about = f"Δ is the score with everything on, less the score without the module{_unit(metric)}."
    if floor:
        about += f" The band is the noise floor foreseen before any run, ±{change(floor, metric).lstrip('+')}."
    evidence = [
        _totals(result, result.additivity),
        bool(effects)
        and parts.section("What each module adds", parts.table(header, rows, numbers=(1, 2, 3, 6)), about=about),
        _interactions(result),
    ]
    return _account(result, "Ablation", evidence, "Each module was turned off in turn, on the same tasks.")


def _interactions(result: AblationResult) -> Node:
    pairs, metric = result.interactions, result.metric
    axis = Axis([*(x.value for x in pairs), *(x.interval for x in pairs)])
    rows = (
        [
            " and ".join(x.modules),
            change(x.value, metric),
            span(x.interval, metric),
            axis.effect(x.value, x.interval, phrases.tone(x.reading)),
            parts.badge(x.reading),
        ]
        for x in pairs
    )
    table = parts.table(["Pair", "Interaction", "95% interval", _plot_title(None), "Reading"], rows, numbers=(1, 2))
    about = "Both, less each alone, plus neither, with the rest on."
    return bool(pairs) and parts.section("Interactions", table, about=f"{about} {phrases.exactness(result)}")


def shapley(result: ShapleyResult) -> Account:
    metric, shares = result.metric, result.modules.values()
    axis = Axis(each for x in shares for each in (x.shapley, x.interval, x.delta, noise_floor(x.shapley, x.interval)))
    rows = (
        [
            name,
            change(x.shapley, metric),
            span(x.interval, metric),
            axis.effect(
                x.shapley, x.interval, phrases.tone(x.reading), floor=noise_floor(x.shapley, x.interval), other=x.delta
            ),
            change(x.delta, metric),
            span(x.delta_interval, metric),
            parts.badge(x.reading),
        ]
        for name, x in result.modules.items()
    )
    header = ["Module", "φ", "95% interval", "● φ   ○ Δ", "Δ", "95% interval", "Reading"]
    about = (
        f"φ is the module's share of the total gain, and Δ what is lost without it alone{_unit(metric)}. "
        "The band is the noise floor of that φ, as measured: a dot inside it cannot be told from zero. "
    ) + phrases.exactness(result)
    table = parts.table(header, rows, numbers=(1, 2, 4, 5))
    evidence = [_totals(result, ""), bool(shares) and parts.section("Shares of the gain", table, about=about)]
    method = (
        "Every combination of the modules was run."
        if result.method == "exact"
        else "Orders of the modules were sampled."
    )
    return _account(result, "Shapley values", evidence, f"{method} {result.ended_by or ''}".strip())


def comparison(result: CompareResult) -> Account:
    repeated = result.k is not None
    header = [
        "Rung",
        *(name.replace("_", " ") + " (lower is better)" * (name in result.lower_is_better) for name in result.metrics),
    ]
    header += [f"pass^{result.k}", "Flakiness"] * repeated

    def row(rung: RungResult) -> list[Node]:
        setup = [f"{name} off" for name in rung.off] + [f"{name}={value}" for name, value in rung.config.items()]
        setup += [count(rung.crashes, "crash", "crashes")] * bool(rung.crashes)
        cells = [name in rung.metrics and _cell(rung.metrics[name], name) for name in result.metrics]
        reliability = [level(rung.pass_k, "passed"), level(rung.flakiness, "flakiness")] * repeated
        return [[rung.name, h("div.muted", ", ".join(setup))], *cells, *reliability]

    table = parts.table(header, map(row, result.rungs), numbers=range(1, len(header)))
    about = "Under each figure is its change from the rung before, with the 95% interval of that change."
    regressions = [
        f"{x.rung}: {x.metric} went from {level(x.baseline, x.metric)} in the baseline to {level(x.value, x.metric)}."
        for x in (result.gate.regressions if result.gate else [])
    ]
    evidence = [
        parts.warnings(regressions),
        bool(result.rungs) and parts.section("The benefit matrix", table, about=about),
    ]
    return _account(result, "Comparison", evidence, "Each rung was compared with the one before, paired by task.")


def _cell(cell: RungMetric, metric: str) -> Element:
    told = f"{change(cell.change, metric)} ({span(cell.change_interval, metric)}) {cell.verdict or ''}"
    moved = cell.change is not None and h("div.change", "no change" if cell.change_interval == (0, 0) else told)
    return h(
        "div.cell",
        h("strong", level(cell.value, metric)),
        moved,
        class_=cell.verdict in ("helps", "hurts") and phrases.tone(cell.verdict),
    )


def _totals(result: AblationResult | ShapleyResult, about: str) -> Node:
    figures = {
        "Everything on": level(result.full, result.metric),
        "Everything off": level(result.empty, result.metric),
        "Total gain": change(result.total_gain, result.metric),
        "Sum of the Δs": change(result.sum_of_deltas, result.metric),
    }
    tiles = (h("div", h("dt", name), h("dd", figure)) for name, figure in figures.items() if figure)
    return [h("dl.tiles", tiles), about and h("p.about", about)]


def _unit(metric: str) -> str:
    return ", in points of pass rate" if metric == "passed" else f", in units of {metric}"


def _plot_title(floor: float | None) -> Node:
    return "Against the noise floor" if floor else "Against zero"


def _account(result: SuiteResult, title: str, evidence: Node, method: str) -> Account:
    rows = (
        [x.configuration, x.task, x.run and parts.run_link(x.run), x.kind, glimpse(x.error, 120)]
        for x in result.mishaps[:_MISHAPS]
    )
    mishaps = bool(result.mishaps) and parts.section(
        f"{count(len(result.mishaps), 'run')} did not finish",
        parts.table(["Configuration", "Task", "Run", "Ending", "Error"], rows),
        about=f"An outage is void, and any other counts as a failure. At most {_MISHAPS} are listed.",
    )
    looks = result.held_out_looks and f"The held-out part had been looked at {count(result.held_out_looks, 'time')}."
    versions = f"Code version {result.code_version}, check version {result.check_version}."
    return Account(
        title=f"{title} of {result.system}",
        answer=result.answer,
        question=result.question,
        verdict="unfinished" if result.stopped else None,
        evidence=[evidence, mishaps],
        method=[each for each in (method, basis(result), looks, versions) if each],
        cost=result.cost,
        warnings=result.warnings,
        next=result.next,
    )
