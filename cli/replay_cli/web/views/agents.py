"""The three estimators, side by side."""

from replay.judges.agents import AgentsResult
from replay.judges.disagreements import AgentEstimates
from replay_cli import phrases
from replay_cli.web.markup import Node, h, url
from replay_cli.web.views import accounts, parts
from replay_cli.web.views.accounts import Account
from replay_cli.web.views.plots import Axis

_COLUMNS = {
    "Judge score": "Was its reply good, given its brief?",
    "Δ, in points": "Does it earn its place?",
    "Swaps, in failed runs": "Did its reply cause the failure?",
}


def page(result: AgentsResult, notice: Node = None) -> Node:
    title = h("div.title", h("h1", "Agents"))
    if not result.agents:
        text = "Once runs have agents in them, their judge scores, ablations and swaps stand side by side here."
        return [title, parts.empty("No agents yet", text, "replay record team:solve --tasks tasks.jsonl")]
    return [title, notice, accounts.page(account(result))]


def partial(runs: int, judge: str | None) -> Node:
    whole = h("a", "Count every run", href=url("/agents", runs="all", judge=judge))
    return h(
        "p.about", f"The store is large, so this counts {runs:,} runs: the newest, and all that were swapped. ", whole
    )


def account(result: AgentsResult) -> Account:
    axis = Axis(value for row in result.agents for value in (row.delta, row.delta_interval))
    header: list[Node] = ["Agent", *(h("div", name, h("div.asks", question)) for name, question in _COLUMNS.items())]
    rows = (
        [[parts.agent(row.agent), h("span.muted", f" {row.role or ''}")], _score(row), _delta(row, axis), _swaps(row)]
        for row in result.agents
    )
    parting = h("ul", (h("li", each.text) for each in result.disagreements))
    method = [f"Scores are by {result.judge} ({result.judge_caveat})."] if result.judge else []
    method += [f"Δ is from experiment {result.ablation}, with its 95% interval."] if result.ablation else []
    return Account(
        title="Judge scores, ablations and swaps",
        answer=result.finding,
        question=result.question,
        evidence=[
            parts.section("The three estimators", parts.table(header, rows)),
            bool(result.disagreements) and parts.section("Where they disagree", parting),
        ],
        method=[*method, "The swaps of an agent are all that swap, batch and blame have stored."],
        warnings=result.warnings,
        next=result.next,
    )


def _score(row: AgentEstimates) -> Node:
    if row.score is None:
        return h("span.muted", "not scored")
    interval = row.score_interval and h("span.muted", " ({:.2f} to {:.2f})".format(*row.score_interval))
    on_causes = row.score_on_causes is not None and h("div.muted", f"{row.score_on_causes:.2f} where it was the cause")
    return [f"{row.score:.2f}", interval, on_causes]


def _delta(row: AgentEstimates, axis: Axis) -> Node:
    if row.delta is None:
        return h("span.muted", "not measured")
    interval = row.delta_interval and h("span.muted", f" ({phrases.points_span(row.delta_interval)})")
    plot = axis.effect(row.delta, row.delta_interval, phrases.tone(row.delta_verdict))
    return [h("div", phrases.points(row.delta), interval, " ", parts.badge(row.delta_verdict)), plot]


def _swaps(row: AgentEstimates) -> Node:
    swaps = row.swaps
    found = [
        ("fixes", "", swaps.fixes),
        ("fixes", " as a batch", swaps.fixes_pooled),
        ("does_not_fix", "", swaps.does_not_fix),
        ("inconclusive", "", swaps.inconclusive),
    ]
    lines = [
        h("details", h("summary", parts.badge(word), f" {len(runs)}{how}"), parts.run_links(runs))
        for word, how, runs in found
        if runs
    ]
    return lines or h("span.muted", "not tested")
