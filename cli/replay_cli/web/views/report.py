"""A report: every finding first, then the evidence, the method, the cost and the limits."""

import base64
import hashlib
from collections.abc import Sequence

from replay_cli import phrases
from replay_cli.web.markup import Element, Node, h, render
from replay_cli.web.views import accounts, parts
from replay_cli.web.views.accounts import Account

_CHAPTERS = ("Findings", "Evidence", "Method", "Cost", "Limits")
_LIMITS = (
    "A label or a judge's score is a view of a run. Only a swap, a batch or an ablation tests a cause.",
    "A swap speaks of its own run and its own substitute. An ablation speaks of its suite of tasks.",
    "Inconclusive does not mean no effect: the evidence did not settle it.",
    "Each result is for the code and the check as they were when it was measured.",
)


def document(title: str, subtitle: str, told: Sequence[Account], limits: Sequence[str], style: str) -> str:
    """It has no script, and its policy lets it load nothing."""
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    head = [
        h("meta", charset="utf-8"),
        h("meta", http_equiv="Content-Security-Policy", content=f"default-src 'none'; style-src 'sha256-{digest}'"),
        h("meta", name="viewport", content="width=device-width, initial-scale=1"),
        h("title", title),
    ]
    chapters = [_findings(told), _evidence(told), _method(told), _cost(told), _limits(told, limits)]
    body = h(
        "main.report",
        h("h1", title),
        h("p.muted", subtitle),
        h("nav.links", (h("a", name, href=f"#{name.lower()}") for name in _CHAPTERS), aria_label="Contents"),
        (
            h("section.chapter", h("h2", name), each, id=name.lower())
            for name, each in zip(_CHAPTERS, chapters, strict=True)
        ),
    )
    start = f'<!doctype html><html lang="en"><head>{render(head)}<style>{style}</style></head>'
    return f"{start}{render(h('body', body), offline=True)}</html>"


def _findings(told: Sequence[Account]) -> Node:
    return [
        [h("h3", h("a", each.title, href=f"#evidence-{at}")), accounts.summary(each)] for at, each in enumerate(told, 1)
    ] or h("p", "The store has no labels and no experiments yet, so there is nothing to report.")


def _evidence(told: Sequence[Account]) -> Node:
    return [
        h("div.exhibit", h("h3", each.title, id=f"evidence-{at}"), _demoted(each.evidence))
        for at, each in enumerate(told, 1)
    ]


def _demoted(evidence: Node) -> Element:
    """On a page its headings stand just below the title. Here they are two levels further down."""
    root = h("div", evidence)
    pending = [root]
    while pending:
        element = pending.pop()
        element.tag = {"h2": "h4", "h3": "h5"}.get(element.tag, element.tag)
        pending += [child for child in element.children if isinstance(child, Element)]
    return root


def _method(told: Sequence[Account]) -> Node:
    return [h("p", h("strong", f"{each.title}. "), " ".join(each.method)) for each in told if each.method]


def _cost(told: Sequence[Account]) -> Node:
    rows = [[each.title, phrases.cost(each.cost)] for each in told if each.cost]
    return parts.table(["Experiment", "Spent"], rows) if rows else h("p", "Nothing in this report ran the system.")


def _limits(told: Sequence[Account], limits: Sequence[str]) -> Node:
    warned = [f"{each.title}: see the warnings under its finding." for each in told if each.warnings]
    return h("ul", (h("li", each) for each in [*limits, *warned, *_LIMITS]))
