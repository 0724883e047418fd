"""Each doubt in words: what was seen, and what to do about it."""

from replay.engine.calls.lost_keys import GIVEN_A_MARK
from replay.trials.evidence import Concern, Doubt
from replay.trials.rule import Ground, Objection

USE_OLD_CODE = "--before FOLDER runs the old code too, which tells the two apart."
_UNCONSUMED = "The substitute was never consumed: "
_STANDS = ", and that stands when its reply is replaced. {instead}"
_MEND = "Mend that, in the substitute or the service, and try again."
_LET_IT_RUN = 'Pass what it reads as arguments, or declare it effect="read" if it only reads.'
_OWN_COPY = "Keep it in a replay.Directory, of which each trial has its own copy, or remove it as each run starts."
_WORDS = {
    Concern.DRY_RUN: "This is a dry run: the run reproduces, and no trial was started.",
    Concern.BUDGET: "{detail}.",
    Concern.ALLOWANCE: (
        "Even the quickest verdict would fire {name} {detail} times, which is more than --allow has left, so this "
        "swap did not fire it. Give --allow {name}={detail} or more, with --continue if it has fired already, or give "
        "it a stand_in=."
    ),
    Concern.NULL_SWAP: (
        "The null swap failed, so nothing was spent: when the recorded reply of {name} is put in as a substitute would "
        "be, something is lost. {detail}. Have it return plain data that only its callers hold, or swap a step "
        "inside it."
    ),
    Concern.BLOCKED: "Run {run} was blocked. {detail}.",
    Concern.BLOCKED_REWORDING: (
        "Run {run} of the rewording challenge was blocked. {detail}. --exact-wording skips the challenge."
    ),
    Concern.NO_PASS_MARK: 'The check gives no "passed" for run {run}. Choose a score with --metric: {detail}.',
    Concern.NO_METRIC: "The check gives no number for {name} in run {run}. Make it give one for every output.",
    Concern.VOID: "Trials were void and run again, and still there was {detail}. Try again when the service is well.",
    Concern.NO_CHECK: "The system has no check, so trials cannot be graded. One pair was run, to show what changes.",
    Concern.UNGRADED: "The check could not grade run {run}: {detail}. Make it return False for such output.",
    Concern.NO_SUBSTITUTE: "{detail}.",
    Concern.NO_REPLY: _UNCONSUMED + "the replay does not get a reply from {name}.",
    Concern.INSIDE_OPAQUE: (
        _UNCONSUMED + "{name} lies inside {other} (step {step}), which is opaque and so is never entered. Swap --step "
        "{step}, or remove opaque=True."
    ),
    Concern.INSIDE_IRREVERSIBLE: (
        _UNCONSUMED + "{name} lies inside {other} (step {step}), which is irreversible and so is never entered. Swap "
        '--step {step}, or declare it effect="read" if it only reads.'
    ),
    Concern.NOT_REROUTED: (
        _UNCONSUMED + "no model call in the target could be sent to another model. That takes a call over HTTP, or a "
        "@replay.model function with a parameter named model."
    ),
    Concern.NOT_REPROMPTED: _UNCONSUMED + "{name} made no captured model call, so no system prompt was changed.",
    Concern.OTHER_PATH: _UNCONSUMED + "run {run} did not get a reply from the target, as it took another path.",
    Concern.ENDED_EARLY: _UNCONSUMED + "run {run} did not get a reply from the target, as it ended as `{detail}`.",
    Concern.UNSTEADY_START: (
        "Run {run} could not reuse steps that began before the target ended, so something that is not recorded varies "
        "between replays, and the two arms are not comparable."
    ),
    Concern.CONVERSATION_WENT_ON: "The conversation has had more turns since these trials. Leave out --continue.",
    Concern.OUTSIDE_WRITE: (
        "With nothing changed, {name} reads something else from its resource than it did: another program wrote that "
        "while the run was recorded, and a trial has no such writes after its target."
    ),
    Concern.DIED: "Substitute trials died of an error that the recording did not have: {detail}. " + _MEND,
    Concern.NEW_ERROR: "Unlike in the recording, {name} {detail}, as on malformed data or a failing service. " + _MEND,
    Concern.STAND_IN: (
        "The stand-in of {name} was asked or answered otherwise than the real tool, so the check may have missed what "
        "that would have done. Have it write to a resource, of which each trial has its own copy."
    ),
    Concern.FIRED: (
        "{name} really fired under --allow, and later trials of both arms may have read what it wrote. Have it write "
        'to a resource, of which each trial has its own copy, or declare it effect="read" if it only reads.'
    ),
    Concern.ASKED_AGAIN: (
        "In run {run} the program asked {name} again after the substitute, as if it could not use that. " + _MEND
    ),
    Concern.PROGRAM_EFFECTS: (
        "The program {detail}, and later trials of both arms may have read what an earlier one left. Keep its state in "
        "files, and record with --workdir DIR; or, in Python, put that code in a @replay.tool."
    ),
    Concern.LACKED_A_KEY: GIVEN_A_MARK,
    Concern.MISSING_TURN: "A turn of this conversation was not recorded in it, so no trial has what that turn did.",
    Concern.NO_EXPECTED: (
        "The check reads `task.expected`, and the trace holds no expected answer, so it may grade every output alike. "
        "Give the answer: add --tasks FILE to `replay record --from-runs {run} --reuse`, and swap in that run."
    ),
    Concern.CUT_RESULT: (
        "The trace may not hold the whole result of {name}, so the trials may lack data that the program had in "
        "production. Have the tracer keep whole results, or record the input again without --reuse."
    ),
    Concern.WORLD_MOVED: (
        "In run {run}, {name} answered a call of the trace otherwise than it did then, so the trials do not meet the "
        "data that the failure did. Give it that data, such as a copy of the database from that time."
    ),
    Concern.LEFT_FILE: (
        "Run {run} left the file {detail}, and later trials of both arms may have gone by it. " + _OWN_COPY
    ),
    Concern.STALE_FILE: "Run {run} may have gone by the file {detail} as an earlier run left it. " + _OWN_COPY,
    Concern.REGRADED: (
        "Run {run}, a control, did all as recorded and got the other grade. Either the check is unsteady, or it reads "
        "something that other trials leave behind, such as a cache."
    ),
    Concern.NEVER_FILLED: (
        "{name} finds nothing, or not what it did, perhaps for want of what {detail} once stored: that is "
        'irreversible, and so was not run. Declare {detail} effect="read" if it changes nothing outside the process, '
        "or hold that state in a resource."
    ),
    Concern.OLD_REPLY_GOT_THROUGH: "The recorded reply still reached {name}, by some other way. {instead}",
    Concern.CANNOT_BE_AUDITED: (
        "{name} reads {detail}, which the substitute changed, but is irreversible, and so gave its recorded reply. "
        + _LET_IT_RUN
    ),
    Concern.MAY_READ_ANYTHING: (
        "{name} is irreversible, and so gave its recorded reply, though the substitute may reach it by other ways than "
        "its arguments. " + _LET_IT_RUN
    ),
    Concern.EDIT_NOT_RUN: (
        "{name} was edited, but is irreversible, and so gave its recorded reply: the edit was not tested. Declare it "
        'effect="read" if it only reads, or give it a stand_in=.'
    ),
    Concern.STALE_OBJECT: (
        "{name} ran live on an object that the reused calls before it had not updated. Pass that state as an argument, "
        "or declare stateful=False if its answers do not depend on it."
    ),
    Concern.SKIPPED_WRITER: (
        "{name} changes `{detail}`, and was reused. Hold that in a replay.Memory, and name it in the tool's uses=."
    ),
    Concern.WROTE_THROUGH_TOOL: "{name} wrote through {detail}" + _STANDS,
    Concern.WROTE_VARIABLE: "{name} changed `{detail}`, which other code reads" + _STANDS,
    Concern.WROTE_FILE: "{name} wrote the file {detail}, which other code reads" + _STANDS,
    Concern.KEPT_IN_SELF: "{name} changed its own state, where it may keep its recorded reply" + _STANDS,
    Concern.CHANGED_ARGUMENTS: "{name} changed its arguments, where it may have left its recorded reply" + _STANDS,
    Concern.FIRED_IN_ONE_ARM: (
        "{name} fired in the substitute trials and gave another reply, but the controls reused its recorded one, so "
        'the difference may be its luck. Declare it effect="read" if it only reads, or give it a stand_in=.'
    ),
    Concern.UNANSWERED_CALL: (
        "Run {run} made a call of {name} that the substitute had no reply for. --with-model can answer any call, "
        "and so can --oracle, unless {name} keeps a history."
    ),
    Concern.LEFT_EARLY: (
        "In run {run} the simulated user left after turn {detail}, before the steps that the recording was graded on. "
        "Have it go on to the end."
    ),
    Concern.IDLE_SUBSTITUTE: "No trial whose outcome changed consumed all the substitutes.",
    Concern.ONLY_THE_CHECK: "Run {run} gave the recorded output and got another grade: it is the check that differs.",
    Concern.OUTAGE_IS_OVER: "The recording had an outage, which may simply be over: {detail}. " + USE_OLD_CODE,
    Concern.DATA_DRIFTED: "No change shows in the code, and {name} gave another reply to the same input. "
    + USE_OLD_CODE,
    Concern.RECORDING_LEFT_FILE: "Run {run} read the file {detail}, which the recording had yet to make. " + _OWN_COPY,
    Concern.OLD_CODE_FAILS: "The old code met an error that the recording did not: {detail}.",
    Concern.REWORDED_UNEVENLY: "Rewording did not treat the two replies alike.",
    Concern.HELD_STEPS_MATTER: (
        "The substitute helps while {name} keep their recorded replies, and no longer when those run live. Either they "
        "read state that it changes, or they are too flaky. Pass that state as arguments, or make an agent that reads "
        "nothing else opaque=True."
    ),
    Concern.BRITTLE: (
        "The recorded reply does as well once it is reworded, so the step after it is brittle: look at {name} (step "
        "{step}). If the exact wording is your question, give --exact-wording."
    ),
    Concern.BRITTLE_PROMPT: (
        "The old prompt does as well once the request is reworded, so any new words might have done as much as these. "
        "If the exact wording is your question, give --exact-wording."
    ),
    Concern.BRITTLE_CHECK: (
        "The recorded reply does as well once it is reworded, so the model behind the check is brittle. If the exact "
        "wording is your question, give --exact-wording."
    ),
}
_LEADS = {
    Ground.TROUBLE: "It failed the check for trouble: the substitute had no fair chance. ",
    Ground.BIAS: "The arms were not alike. ",
    Ground.AUDIT: "It failed the audit. ",
    Ground.WORDING: "It failed the rewording challenge. ",
}
_OPEN = {Ground.WORDING: "The rewording challenge is not settled", Ground.AUDIT: "The audit is not finished"}


def explain(doubt: Doubt) -> str:
    step, other = doubt.other or (0, "")
    instead = "Swap the step that told it what to do, or record its decision as a @replay.model step."
    if doubt.other:
        instead = f"Swap the step inside it instead: --step {step} ({other})."
    facts = {"name": doubt.name, "detail": doubt.detail.removesuffix("."), "run": doubt.run}
    return _WORDS[doubt.concern].format(**facts, step=step, other=other, instead=instead)


def why_not(objection: Objection, counts: str) -> str:
    """`counts` is the trials in words, with no full stop."""
    if objection.doubt is None:
        return f"{_OPEN.get(objection.ground, 'The evidence settles neither way')}: {counts}."
    return _LEADS.get(objection.ground, "") + explain(objection.doubt)
