"""What the user has said of how a question is to be settled."""

from typing import Any

from msgspec import Struct

from replay.engine.plans import Helper
from replay.extras import require
from replay.inputs.model_server import address
from replay.stats.sequential import Rule
from replay.workers.programs import Function, name_of
from replay_store.errors import InputError


class Terms(Struct, frozen=True):
    rule: Rule = Rule()
    exact_wording: bool = False
    """There is no rewording challenge."""
    helper: Helper | None = None
    metric: str | None = None
    """The score that is the outcome, in place of passing."""
    lower_is_better: bool = False
    user: str | None = None
    """MODULE:FUNCTION, which simulates the user in a conversation's later turns."""

    @staticmethod
    def given(
        min_effect: float,
        max_pairs: int,
        exact_wording: bool,
        helper_model: str | None,
        base_url: str | None,
        metric: str = "passed",
        lower_is_better: bool = False,
        *,
        user: Function | None = None,
    ) -> "Terms":
        if not 0 < min_effect < 1:
            raise InputError(f"--min-effect is a share between 0 and 1, such as 0.3 for 30 points, not {min_effect}.")
        if max_pairs < 1:
            raise InputError(f"--max-pairs must be at least 1, not {max_pairs}.")
        if lower_is_better and metric == "passed":
            raise InputError("--lower-is-better is for a score. Name it with --metric.")
        if helper_model and exact_wording:
            raise InputError("--helper-model rewords replies, and --exact-wording says not to. Give one of them.")
        if base_url and not helper_model:
            raise InputError("--base-url is the server of --helper-model. Give that too.")
        helper = Helper(helper_model, address(base_url, "helper model")) if helper_model else None
        if helper:
            require("openai", "openai")
        score = None if metric == "passed" else metric
        rule, simulator = Rule(min_effect, max_pairs, ranked=bool(score)), user and name_of(user, absolute=True)
        return Terms(rule, exact_wording, helper, score, lower_is_better, simulator)

    @property
    def outcome(self) -> str:
        return self.metric or "passed"

    @property
    def planned(self) -> dict[str, Any]:
        """Its part of an experiment's plan. The rest changes only which trials are run, and may itself change."""
        scored = {"metric": self.metric, "lower_is_better": self.lower_is_better} if self.metric else {}
        return {"min_effect": self.rule.min_effect} | scored | ({"user": self.user} if self.user else {})
