"""What `ablate`, `shapley` and `power` have in common: choosing the modules, and what is said of them."""

from collections.abc import Mapping, Sequence

from replay.ablation.design import refusals
from replay.ablation.design.configurations import Choice, Configuration, Modules, Names, names_in, pairs_of
from replay.ablation.scores.inference import Inference
from replay.ablation.scores.measurements import Tables
from replay.ablation.study import Study
from replay.wording import listing
from replay_store.errors import InputError


def choose(
    study: Study, modules: Names | None, groups: Mapping[str, Names] | None, metric: str, lower_is_better: bool
) -> Choice:
    """Refuses what can be refused before any run."""
    choice = Choice(modules, groups, study.base.off)
    study.known.require_modules(choice.members)
    if study.known.has_every_module and not choice.modules(study.known.modules):
        raise refusals.no_modules(study.code)
    if metric == "passed" and lower_is_better:
        raise InputError("--lower-is-better is for a metric such as a count of errors. Name it with --metric.")
    study.require_metrics([metric])
    study.flags = [
        ("--modules", modules and ",".join(names_in(modules))),
        *(("--group", f"{name}={','.join(names_in(members))}") for name, members in (groups or {}).items()),
        ("--metric", metric != "passed" and metric),
        ("--lower-is-better", lower_is_better),
    ]
    return choice


def at_least(study: Study, choice: Choice) -> str:
    """What goes before a number of runs, if the runs may find more modules."""
    return "at least " if choice.is_open and not study.known.has_every_module else ""


def not_both(scores: Tables, inference: Inference, full: Configuration, modules: Modules) -> list[tuple[str, str]]:
    """Among the pairs that were turned off together."""
    return [
        (a, b)
        for a, b in pairs_of(modules)
        if (neither := full.without(modules[a], modules[b])) in scores
        and inference.either_but_not_both(
            scores[full], scores[full.without(modules[b])], scores[full.without(modules[a])], scores[neither]
        )
    ]


def module_warnings(study: Study, choice: Choice, covering: Sequence[tuple[str, str]]) -> list[str]:
    warnings = [
        f"{a} and {b} cover for each other: cutting either shows no loss, but do not cut both." for a, b in covering
    ]
    idle = [name for name in study.known.modules if name not in {*study.grid.seen, *study.base.off, *choice.members}]
    if idle and choice.is_open:
        warnings.append(f"Not measured, since no run read or called it: {listing(idle)}.")
    return warnings


def amount(value: float, metric: str) -> str:
    return f"{value * 100:.0f} points" if metric == "passed" else f"{value:.3g}"
