"""A search's findings as a verdict on its run, and as a label."""

from msgspec.structs import replace

from replay.causes.blame import doubts, second_fault
from replay.causes.blame.findings import Findings
from replay.causes.blame.outcomes import Test
from replay.causes.results import AgentStep, BlameVerdict, Mended, RunBlame
from replay.causes.swap.warnings import about_run
from replay.labels.annotate import agent_of, save
from replay.wording import count
from replay_store.records import Label, Step

AUTHOR = "blame"


def judge(found: Findings) -> RunBlame:
    """It stores the label."""
    base, cause, unsettled = found.lab.base, found.cause, doubts.open_questions(found)
    if cause is not None:
        unsettled += doubts.about_substitutes(found) + doubts.about_wording(found) + found.doubts
    verdict, reason = _verdict(found, bool(unsettled))
    steps = sorted((suspect.step for suspect in cause.group), key=lambda step: step.step) if cause else []
    probes, every_call = found.probes.trials(), bool(cause and cause.tried.every_call)
    result = RunBlame(
        run=base.run.id,
        task=base.run.task,
        verdict=verdict,
        reason=reason,
        cause=[AgentStep(step.step, agent_of(step)) for step in steps],
        every_call=every_call,
        doubts=unsettled,
        suspects=[test.tried for test in found.singles],
        combinations=[test.tried for test in found.combinations],
        swap=cause.swap if cause and len(steps) == 1 and not every_call else None,
        checks=cause.tried.checks if cause else [],
        replies=_mended(found, cause) if cause else [],
        pass_rates=found.pass_rates(),
        unconfirmed=found.ranked,
        untested=doubts.untested(found),
        probes=probes,
        passing_run=found.lab.lineup.passing_run,
        warnings=_warnings(found),
        replays=len(probes) + sum(len(test.tried.trials) for test in found.lab.tests.values()),
    )
    return result if cause is None else replace(result, label=_label(found, cause, result))


def _verdict(found: Findings, doubtful: bool) -> tuple[BlameVerdict, str]:
    run, cause, reroll = found.lab.base.run.id, found.cause, found.lab.method == "reroll"
    if cause is None:
        if doubtful:
            return "inconclusive", f"No cause of run {run}'s failure was found, but not every suspect was settled."
        if found.lab.method == "repair":
            return "inconclusive", f"No repair that the helper model proposed fixes run {run}. That clears no step."
        if reroll:
            return "not_found", f"Re-rolling its steps does not fix run {run}, so it was probably not bad luck."
        several = ", and nor does replacing them all." if found.probes.seen() else ""
        return "not_found", f"No swap of one step{'' if several else ', or of two,'} fixes run {run}{several or '.'}"
    tried = cause.tried
    replies = "its reply" if len(cause.group) == 1 else "both replies, and neither alone,"
    proof = (
        f"{'re-rolling' if reroll else 'replacing'} {'all its replies' if tried.every_call else replies} fixes the run"
    )
    if cause.swap and cause.swap.metric != "passed":
        proof += f" ({cause.swap.metric} is better in {tried.substitute_passes} of {count(tried.pairs, 'pair')})"
    elif not (cause.swap and cause.swap.deterministic):
        proof += f" ({tried.substitute_passes} of {tried.pairs} pass, against {tried.control_passes} of {tried.pairs})"
    what = f"{'bad luck in ' * reroll}{doubts.places(cause)}"
    if doubtful:
        return "tentative", f"Run {run} may have failed because of {what}: {proof}, but the fault may lie elsewhere."
    return "found", f"Run {run} failed because of {what}: {proof}."


def _winning_replies(cause: Test) -> list[Step]:
    """Those of one trial that passed: as worded, if any did."""
    won = (each.substitute.replies for each in [*cause.pairs, *cause.reworded] if each.pair.substitute)
    return next(won, [])


def _mended(found: Findings, cause: Test) -> list[Mended]:
    base = found.lab.base
    return [
        Mended(step.step, agent_of(step), *(base.store.plain(each.end and each.end.output) for each in (step, reply)))
        for reply in _winning_replies(cause)
        if (step := base.source_of(reply))
    ]


def _warnings(found: Findings) -> list[str]:
    cause, base = found.cause, found.lab.base
    warnings = list(base.warnings)
    if cause and cause.swap and found.lab.method != "reroll":
        warnings += [*cause.swap.warnings, *second_fault.warnings(found)]
    else:
        warnings += [*about_run(base), *([cause.history, *doubts.other_bad_luck(found)] if cause else ())]
    warnings += (warning for test in found.lab.tests.values() for warning in test.warnings)
    if cause and found.mask is not None:
        warnings.append(f"Replacing {doubts.places(found.mask)} alone also fixes the run, by making up for the cause.")
    return list(dict.fromkeys(filter(None, warnings)))


def _label(found: Findings, cause: Test, result: RunBlame) -> int:
    """A tentative finding has a mode of its own, so that it never swells a cluster of firm ones."""
    runner, method, firm = found.lab.runner, found.lab.method, result.verdict == "found"
    several = "wrong in several calls" if result.every_call else "one of two faults"
    mode = "bad luck" if method == "reroll" else "wrong reply" if result.swap else several
    reply = next((each.end for each in _winning_replies(cause) if firm and result.swap), None)
    details: dict[str, object] = {
        "experiment": runner.experiment,
        "method": method,
        "cause": [each.step for each in result.cause],
    }
    details |= {"proposed_by": helper.model} if (helper := found.lab.base.terms.repairer) else {}
    label = Label(
        run=result.run,
        step=cause.step.step,
        agent=agent_of(cause.step),
        mode=mode if firm else "unconfirmed",
        note=" ".join([result.reason, *result.doubts]),
        substitute=reply and reply.output,
        author=AUTHOR,
        source="experiment",
        created_at=0,
        details=details if firm else details | {"caveat": "those of mode unconfirmed may not be the first deviation"},
    )
    return save(runner.store, label).id
