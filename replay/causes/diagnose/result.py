"""An inquiry's findings, in words: the largest cause, the others, what is unexplained, and what to do next."""

import shlex
from contextlib import suppress

from replay.causes.diagnose.failure import Failure
from replay.causes.diagnose.inquiry import PATIENCE, Candidate, Inquiry
from replay.causes.results import Cause, DiagnoseResult, Method, RunNote
from replay.causes.selection import can_be_rechecked
from replay.causes.swap.result import fix_verdict
from replay.causes.swap.warnings import about_wording
from replay.labels.flags import runs_flag
from replay.trials.explanations import why_not
from replay.trials.prompt_change import calls_to_reprompt
from replay.trials.rule import Objection
from replay.wording import Suggestion, count, listing
from replay_store.errors import InputError


def result_of(
    inquiry: Inquiry, method: Method, set_aside: list[RunNote], stopped: str | None, flags: str
) -> DiagnoseResult:
    """`stopped` is why the budget ended it. `flags` say how it graded, for the commands that it suggests."""
    total, candidates = len(inquiry.failures), inquiry.candidates
    causes = [_cause(agent, each, total) for agent, each in candidates.items() if not each.is_luck]
    causes.sort(key=lambda cause: (-len(cause.runs), cause.verdict != "fixes"))
    notes = [_note(each, stopped) for each in inquiry.open]
    for agent, each in candidates.items():
        luck = f"It looks like bad luck: {agent} slipped, and can do right when it simply runs again."
        notes += [RunNote(lead.run, "bad_luck", luck) for lead in each.leads if each.is_luck]
    unexplained = sorted(note.run for note in notes)
    firm = [cause for cause in causes if cause.verdict == "fixes"]
    lead = firm[0].reason if firm else f"No cause of {count(total, 'failure')} was confirmed."
    return DiagnoseResult(
        reason=lead + f" {stopped} These counts may grow." * bool(stopped),
        method=method,
        failures=total,
        causes=causes,
        unexplained=unexplained,
        set_aside=sorted(note.run for note in set_aside),
        notes=sorted(notes + set_aside, key=lambda note: note.run),
        searches=[each.blame for each in inquiry.failures if each.blame],
        warnings=_warnings(inquiry),
        next=_next(inquiry, firm or causes, notes, method, flags),
    )


def _cause(agent: str, candidate: Candidate, total: int) -> Cause:
    ruling, counts, first = candidate.ruling, candidate.counts, candidate.chosen_by
    verdict = "inconclusive" if ruling is None else fix_verdict(ruling)
    share, them = f"{len(candidate.leads)} of {count(total, 'failure')}", "them" if candidate.others else "it"
    remedy = "running it again" if first.comparison.subject.reroll else "correcting its reply"
    if ruling is None or counts is None:
        reason = f"{agent} may cause {share}: {remedy} seems to fix run {first.run}, but no other run confirms that."
    elif isinstance(ruling, Objection):
        reason = (
            f"{agent} may cause {share}, but that is not confirmed. {why_not(ruling, counts.words(noun='trials '))}"
        )
    elif verdict == "fixes" and candidate.may_only_make_up:
        verdict = "inconclusive"
        reason = (
            f"{agent} may cause {share}: {remedy} fixes {them}, but so few repairs may only make up for earlier faults "
            "that the helper model missed. Read the diff."
        )
    elif verdict == "fixes":
        reason = f"{agent} causes {share}; {remedy} fixes {them}."
    else:
        reason = f"{agent} may cause run {first.run} to fail, but {remedy} does not fix the others that seemed alike."
    figures = counts.fields if counts else {}
    return Cause(
        agent=agent,
        runs=sorted(lead.run for lead in candidate.leads),
        verdict=verdict,
        reason=reason,
        chosen_by=first.run,
        tested_on=[lead.run for lead in candidate.confirming],
        steps=[(lead.run, lead.comparison.subject.targets[0].step) for lead in candidate.leads],
        slips=candidate.slips,
        example=first.example,
        **{name: value for name, value in figures.items() if name in Cause.__struct_fields__},
    )


def _note(failure: Failure, stopped: str | None) -> RunNote:
    if found := failure.blame:
        return RunNote(failure.run, "not_found", " ".join([found.reason, *found.doubts]))
    why = failure.error or stopped or f"It was not searched, after {PATIENCE} searches in a row had found nothing."
    return RunNote(failure.run, "not_searched", str(why))


def _warnings(inquiry: Inquiry) -> list[str]:
    warnings = []
    for agent, each in inquiry.candidates.items():
        if each.is_luck:
            continue
        said = [warning for lead in each.confirming for warning in lead.comparison.warnings]
        said += about_wording(each.counts.checks) if each.counts else []
        said += each.chosen_by.failure.blame.warnings if each.chosen_by.failure.blame else []
        said += ["It can do right when it simply runs again, so retries may be enough."] * each.slips
        warnings += [f"{agent}: {warning}" for warning in dict.fromkeys(said)]
    held = {lead.run: lead.agent for each in inquiry.candidates.values() for lead in each.leads}
    if unmet := [x.run for x in inquiry.failures if x.label and x.blame and held.get(x.run) != x.label.agent]:
        warnings.append(f"No substitute at the labelled step seemed to fix these runs: {listing(unmet)}.")
    return warnings


def _next(inquiry: Inquiry, causes: list[Cause], notes: list[RunNote], method: Method, flags: str) -> list[Suggestion]:
    suggestions = []
    for cause in causes[:1]:
        (run, step), first = cause.steps[0], inquiry.candidates[cause.agent].chosen_by.failure
        suggestions.append(Suggestion(f"Read what {cause.agent} was told", f"replay show --run {run} --step {step}"))
        with suppress(InputError):
            calls_to_reprompt(run, first.lab.base.tree, cause.agent)
            command = f'replay batch {runs_flag(cause.runs)} --agent {shlex.quote(cause.agent)}{flags} --hint "TEXT"'
            suggestions.append(Suggestion("Try a sentence in its prompt, with no code edited", command))
        if can_be_rechecked(first.lab.base):
            confirmed = cause.tested_on if cause.verdict == "fixes" else []
            fixed = [run for run in cause.runs if run == cause.chosen_by or run in confirmed]
            suggestions.append(Suggestion("Once you have changed it", f"replay recheck {runs_flag(fixed)}{flags}"))
    if left := [note.run for note in notes if note.kind != "bad_luck"]:
        if method == "reroll":
            helper = "" if inquiry.failures[0].lab.base.terms.rubric else " --helper-model NAME"
            command = f"replay diagnose {runs_flag(left)} --repair{flags}{helper}"
            suggestions.append(Suggestion("Let a model propose corrections for the rest", command))
        else:
            suggestions.append(
                Suggestion("Read the unexplained runs, and mark them", f"replay annotate {runs_flag(left)}")
            )
    return suggestions
