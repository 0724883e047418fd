"""What `swap`, `batch`, `blame` and `recheck` give back, and store as the results of their experiments."""

from typing import Any, Literal

from msgspec import Struct

from replay.display import Displayed
from replay.engine.plans import Prompt
from replay.recordings.reading.diff import RunDiff
from replay.trials.checks import VerdictCheck
from replay.trials.ledger import Trial
from replay.trials.metrics import MetricResult
from replay.values.differences import Difference
from replay.wording import Suggestion
from replay.workers.budget import Cost

# swap

FixVerdict = Literal["fixes", "does_not_fix", "inconclusive"]
Verdict = Literal[FixVerdict, "breaks", "does_not_break"]


class AgentStep(Struct, frozen=True):
    step: int
    agent: str


class Estimate(Struct, frozen=True):
    """What a swap may cost, taking every step after the target to run live as it did when recorded."""

    per_trial: Cost
    fewest_trials: int
    most_trials: int
    """Unless pairs are void or started again."""


class RubricUse(Struct, frozen=True):
    text: str
    model: str
    agreed_passes: tuple[int, int]
    """Of the runs that people passed: how many it passed, and how many it was tried on."""
    agreed_fails: tuple[int, int]


class Repair(Struct, frozen=True):
    """A substitute that a model proposed."""

    model: str
    changes: list[Difference]


class SwapResult(Struct, Displayed, frozen=True, kw_only=True):
    question: str = "Did this reply cause this run's outcome? The answer is causal, for this run only."
    verdict: Verdict
    reason: str
    run: int
    step: int
    agent: str | None
    name: str
    steps: list[int] = []
    """All the recorded steps that were replaced, of which `step` is the first."""
    every_call: bool = False
    """The verdict is on all of the agent's calls together, and not on any one of them."""
    effect: float | None = None
    """The pass rate with the substitute, less the rate without."""
    interval: tuple[float, float] | None = None
    pairs: int = 0
    substitute_passes: int = 0
    control_passes: int = 0
    deterministic: bool = False
    checks: list[VerdictCheck] = []
    """What the verdict had to pass, or the check that failed."""
    metric: str = "passed"
    """The outcome. Where it is a score, `effect` is its mean rise, and the passes count the pairs that each arm won."""
    metrics: dict[str, MetricResult] = {}
    reworded: tuple[int, int, int] | None = None
    """The rewording challenge's pairs, and its passes with the substitute and without. If it was won, these are the
    counts above."""
    brittle: AgentStep | None = None
    """The step that read the reply, if the recorded reply did as well as the substitute once it was reworded."""
    through: int | None = None
    """The model step inside the agent at which the substitute was put in, since the agent keeps a history."""
    reach: list[int] = []
    """The recorded steps that both arms ran live."""
    reach_rule: Literal["pilot", "later"] = "pilot"
    held: list[str] = []
    """Agents after the target, with no steps inside, whose recorded replies were reused."""
    warnings: list[str] = []
    trials: list[Trial] = []
    substitute: Any = None
    repair: Repair | None = None
    prompt: Prompt | None = None
    """The change that was tried. Its control ran the agent again with the old prompt."""
    rubric: RubricUse | None = None
    diff: RunDiff | None = None
    """The run beside a typical substitute trial."""
    suspects: list[AgentStep] = []
    cost: Cost = Cost()
    estimate: Estimate | None = None
    dry_run: bool = False
    experiment: int | None = None
    next: list[Suggestion] = []


# Commands over many runs


class Forecast(Struct, frozen=True):
    """For a dry run. The most leaves out pairs that are void or started again."""

    fewest_trials: int
    most_trials: int
    most_model_calls: int
    """If each trial made as many as its recording did, in the part that can run live."""
    typical_trials: int | None = None
    typical_model_calls: int | None = None
    """For `blame`: if each run has one fault, and the first favourite is confirmed."""
    typical_money: float | None = None
    most_money: float | None = None
    """None unless every model call has a price."""


class Spending(Struct, frozen=True, kw_only=True):
    rubric: RubricUse | None = None
    warnings: list[str] = []
    cost: Cost = Cost()
    estimate: Forecast | None = None
    dry_run: bool = False
    experiment: int | None = None
    next: list[Suggestion] = []


# batch


class BatchRun(Struct, frozen=True, kw_only=True):
    run: int
    task: str | int | None
    verdict: FixVerdict
    """By this run's own pairs alone."""
    reason: str
    step: int | None = None
    agent: str | None = None
    pooled: bool = False
    """Its pairs count towards the verdict on the whole."""
    too_few: bool = False
    """It is inconclusive only for want of pairs."""
    swap: SwapResult | None = None
    """With its substitute and trials. None if it could not be tried."""


class BatchResult(Spending, Displayed, frozen=True, kw_only=True):
    question: str = "Did the labelled replies cause these failures? The answer is causal, for these runs together."
    verdict: FixVerdict
    reason: str
    cluster: str | None = None
    effect: float | None = None
    interval: tuple[float, float] | None = None
    pairs: int = 0
    substitute_passes: int = 0
    control_passes: int = 0
    deterministic: bool = False
    checks: list[VerdictCheck] = []
    """What the verdict had to pass, or the check that failed."""
    metric: str = "passed"
    """The outcome. Where it is a score, `effect` is its mean rise, and the passes count the pairs that each arm won."""
    metrics: dict[str, MetricResult] = {}
    reworded: tuple[int, int, int] | None = None
    """The rewording challenge's pairs, and its passes with the substitute and without. If it was won, these are the
    counts above."""
    results: list[BatchRun] = []
    not_fixed: list[int] = []
    """Runs that it does not fix. They belong in another cluster."""
    never_passed: list[int] = []
    """Runs with too few pairs for a verdict of their own, none of which passed with the substitute."""
    prompt: Prompt | None = None
    written_from: list[int] = []
    """Runs that the prompt may have been written from."""
    held_out: list[int] = []
    """The others, if there are enough for the verdict to rest on them alone."""
    passing: list[SwapResult] = []
    """The same prompt, on runs that passed."""
    broken: list[int] = []


# blame

BlameVerdict = Literal["found", "tentative", "not_found", "inconclusive", "skipped"]

TriedVerdict = Literal[FixVerdict, "agrees", "untested", "not_needed"]

Method = Literal["oracle", "run", "model", "repair", "reroll"]


class Tried(Struct, frozen=True, kw_only=True):
    """The swap of one suspect, or of several at once."""

    step: int
    agent: str
    name: str
    together: list[int] = []
    """The other steps that were swapped with it."""
    every_call: bool = False
    """They stood for all the calls of one agent, however many a trial made."""
    verdict: TriedVerdict
    """`agrees`: the substitute is the reply that it gave anyway. `not_needed`: the search had no need to swap it."""
    reason: str
    pairs: int = 0
    substitute_passes: int = 0
    control_passes: int = 0
    checks: list[VerdictCheck] = []
    brittle: AgentStep | None = None
    trials: list[Trial] = []


class PassRate(Struct, frozen=True):
    """Of the trials that were made at one step."""

    step: int
    name: str
    trial: Literal["up_to", "from", "alone"]
    """`up_to` if every suspect up to this step was replaced, `alone` if only this one was, and `from` if the run just
    went live from it."""
    trials: int
    passes: int


class Ranked(Struct, frozen=True):
    """A suspect that no test has confirmed."""

    step: int
    agent: str
    chance: float
    """That it is the cause, by the search's own rough model of the run."""


class Untested(Struct, frozen=True):
    step: int
    name: str
    why: str


class Mended(Struct, frozen=True):
    step: int
    agent: str
    recorded: Any
    substitute: Any
    """One that fixed the run."""


class RunBlame(Struct, frozen=True, kw_only=True):
    run: int
    task: str | int | None
    verdict: BlameVerdict
    """`tentative`: the swap fixes the run, but `doubts` say why the fault may lie earlier."""
    reason: str
    cause: list[AgentStep] = []
    """One step, two, or all the calls of one agent, in step order."""
    every_call: bool = False
    """The finding is on those calls together, and not on any one of them."""
    doubts: list[str] = []
    suspects: list[Tried] = []
    """In the order they replied."""
    combinations: list[Tried] = []
    swap: SwapResult | None = None
    """The swap that fixed the run, with its substitute and trials, if the cause is one step."""
    checks: list[VerdictCheck] = []
    """Those of the swap that fixed it."""
    replies: list[Mended] = []
    """For each step of the cause."""
    pass_rates: list[PassRate] = []
    """In the order that the steps replied."""
    unconfirmed: list[Ranked] = []
    """If the search ended with no cause, as when its budget did: the likeliest first."""
    untested: list[Untested] = []
    """Every agent, deciding model call and tool that had no substitute."""
    probes: list[Trial] = []
    """The unpaired trials that chose what to test, and cleared the earlier steps."""
    passing_run: int | None = None
    label: int | None = None
    warnings: list[str] = []
    replays: int = 0


class BlameResult(Spending, Displayed, frozen=True, kw_only=True):
    question: str = "Which step caused this failure? The answer is causal, for each run alone."
    reason: str
    method: Method
    verdict: BlameVerdict | None = None
    cause: list[AgentStep] = []
    suspects: list[Tried] = []
    """What became of each suspect, if only one run was searched."""
    results: list[RunBlame] = []
    agents: dict[str, list[int]] = {}
    """The runs whose cause each agent is, or is part of, leaving out tentative ones. Most first."""


# diagnose

Aside = Literal["outage", "not_reproduced", "not_failed", "untestable"]


class RunNote(Struct, frozen=True):
    """Why a run was set aside, or is unexplained."""

    run: int
    kind: Literal[Aside, "bad_luck", "not_found", "not_searched"]
    reason: str


class Cause(Struct, frozen=True, kw_only=True):
    agent: str
    runs: list[int]
    """Those that a few trials each have put down to it."""
    verdict: FixVerdict
    """By the runs of `tested_on` together."""
    reason: str
    chosen_by: int
    """The run that proposed it, and so is no part of its test."""
    tested_on: list[int] = []
    steps: list[tuple[int, int]] = []
    """Each run, with the first step that was replaced in it."""
    effect: float | None = None
    interval: tuple[float, float] | None = None
    pairs: int = 0
    substitute_passes: int = 0
    control_passes: int = 0
    checks: list[VerdictCheck] = []
    slips: bool = False
    """In at least half of the runs that were tried, it did right when it simply ran again."""
    example: Mended | None = None
    """From the run that chose it."""


class DiagnoseResult(Spending, Displayed, frozen=True, kw_only=True):
    question: str = "Which agents cause these failures? A verdict is causal, for the runs that it was tested on."
    reason: str
    method: Method
    failures: int
    """How many were diagnosed: those of the causes, and the unexplained."""
    causes: list[Cause] = []
    """Largest first."""
    unexplained: list[int] = []
    set_aside: list[int] = []
    notes: list[RunNote] = []
    searches: list[RunBlame] = []
    report: str | None = None
    """The HTML file that the command wrote."""


# recheck

RecheckVerdict = Literal[
    "fixed", "same_deviation", "moved", "luck", "still_passes", "broken", "inconclusive", "skipped"
]

Control = Literal["recording", "old_code", "recorded_reply"]


class Rechecked(Struct, frozen=True, kw_only=True):
    run: int
    task: str | int | None
    verdict: RecheckVerdict
    reason: str
    step: int | None = None
    agent: str | None = None
    new_run: int | None = None
    """A typical run of the new code."""
    control: Control | None = None
    """What the new code was compared with."""
    attempts: int = 0
    passes: int = 0
    control_passes: int | None = None
    checks: list[VerdictCheck] = []
    metrics: dict[str, MetricResult] = {}
    trials: list[Trial] = []
    """The arm `substitute` is the new code."""


class RecheckResult(Spending, Displayed, frozen=True, kw_only=True):
    question: str = "Did the change remove these deviations? The answer holds for these tasks, not for new ones."
    reason: str
    cluster: str | None = None
    changed: list[str] = []
    """The changes that can be seen in the runs."""
    results: list[Rechecked] = []
    passing: list[Rechecked] = []
    """Tasks that passed before the change."""
    requeued: list[int] = []
    """New runs that now wait for `annotate`."""
