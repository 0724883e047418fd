"""The result of a batch, its words and what to do next."""

from typing import NamedTuple

from replay.causes.counts import Counts
from replay.causes.results import BatchResult, BatchRun
from replay.causes.selection import Cases, Prepared
from replay.causes.swap.result import fix_verdict, more_pairs_than, opening, wants_pairs
from replay.causes.swap.warnings import about_wording
from replay.labels.flags import runs_flag
from replay.recordings.substitutes import substitutes_to_suggest
from replay.stats.sequential import Finding, Rule
from replay.trials.explanations import why_not
from replay.trials.replacement import Replacement
from replay.trials.rule import Objection, Ruling
from replay.wording import Suggestion, count, listing


class Pooled(NamedTuple):
    """The test of all the runs together, before any went on alone."""

    ruling: Ruling
    counts: Counts
    runs: list[int]
    act: str
    apart: int
    """How many runs were tried apart from these."""
    can_be_rechecked: bool


def refused(prepared: Prepared[Replacement]) -> list[BatchRun]:
    return [BatchRun(run=r.id, task=r.task, verdict="inconclusive", reason=why) for r, why in prepared.refused]


def batch_result(pooled: Pooled, results: list[BatchRun], cases: Cases, rule: Rule) -> BatchResult:
    not_fixed = [one.run for one in results if one.verdict == "does_not_fix"]
    open_ones = [one.swap for one in results if one.verdict == "inconclusive" and one.pooled and one.swap]
    never_passed = [swap.run for swap in open_ones if swap.pairs and not swap.substitute_passes]
    return BatchResult(
        verdict=fix_verdict(pooled.ruling),
        reason=_reason(pooled, results),
        **pooled.counts.fields,
        results=results,
        not_fixed=not_fixed,
        never_passed=never_passed,
        warnings=[*cases.warnings, *about_wording(pooled.counts.checks), *_warnings(results)],
        next=_next(pooled, cases, not_fixed, never_passed, rule),
    )


def _reason(pooled: Pooled, results: list[BatchRun]) -> str:
    tally, tested = pooled.counts.tally, len(pooled.runs)
    act, runs = pooled.act, "this run" if tested == 1 else f"these {tested} runs"
    untested = len(results) - tested - pooled.apart
    left_out = f" {count(untested, 'more run' if tested else 'run')} could not be tested." * bool(untested)
    counts = pooled.counts.words(noun="trials ")
    if isinstance(pooled.ruling, Objection):
        these = runs if tested else "these runs"
        return f"No verdict on whether {act} fixes {these}. {why_not(pooled.ruling, counts)}{left_out}"
    if pooled.counts.exact:
        share = f"{tally.substitute - tally.control} of {count(tested, 'run')}, and the system is deterministic"
        if pooled.ruling is Finding.RAISES:
            return f"{opening(act)} fixes {share}.{left_out}"
        return f"{opening(act)} does not fix these runs as a whole: it fixes {share}.{left_out}"
    if pooled.ruling is Finding.RAISES:
        return f"{opening(act)} fixes {runs}, taken together: {counts}.{left_out}"
    return f"{opening(act)} does not fix {runs}, taken together: {counts}{pooled.counts.bound()}.{left_out}"


def _warnings(results: list[BatchRun]) -> list[str]:
    """Each once, with the runs that it is about."""
    runs: dict[str, list[int]] = {}
    for one in results:
        for warning in one.swap.warnings if one.swap else ():
            runs.setdefault(warning, []).append(one.run)
    return [f"Run{'s' * (len(these) > 1)} {listing(these)}: {warning}" for warning, these in runs.items()]


def _next(pooled: Pooled, cases: Cases, not_fixed: list[int], never_passed: list[int], rule: Rule) -> list[Suggestion]:
    suggestions = []
    if pooled.ruling is Finding.RAISES and not pooled.can_be_rechecked:
        why = "Try a change of the agent's prompt: run the same command with --hint TEXT as the substitute."
        suggestions.append(Suggestion(why))
    elif pooled.ruling is Finding.RAISES:
        suggestions.append(
            Suggestion("Change the agent, then see whether it worked", f"replay recheck {cases.which}{cases.whose}")
        )
    elif wants_pairs(pooled.ruling):
        suggestions.append(more_pairs_than(max(rule.max_pairs, pooled.counts.tally.pairs)))
    if never_passed:
        suggestions.append(Suggestion("Run the same command with --each --continue to settle each run."))
    if others := not_fixed or (pooled.runs if pooled.ruling is Finding.LESS else []):
        why = "Search the runs that it does not fix"
        suggestions.append(Suggestion(why, f"replay blame {runs_flag(others)} {substitutes_to_suggest()}"))
    return suggestions or [Suggestion("Put right what is listed above, and run the same command again.")]
