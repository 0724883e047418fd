"""Clusters, experiments and the three estimators."""

from typing import Any

from starlette.responses import Response

import replay
from replay.causes.stored_swaps import planned_swap, trials_so_far
from replay.judges.agents import agents_of
from replay.recordings.reading.runs import select
from replay.recordings.reading.search import newest_and_swapped
from replay_cli.web import findings
from replay_cli.web.markup import h
from replay_cli.web.routes.endpoints import PageRequest, route
from replay_cli.web.views import accounts, agents, clusters, experiments


def list_clusters(call: PageRequest) -> Response:
    return call.page(
        "Clusters", "Clusters", clusters.page(replay.clusters(source=_source(call), store=call.site.store))
    )


def show_cluster(call: PageRequest) -> Response:
    own, *batches = findings.of_cluster(call.store, call.text("name") or "", _source(call))
    tested = (h("section.part", h("h2", each.title), accounts.summary(each), each.evidence) for each in batches)
    content = [h("div.title", h("h1", own.title)), accounts.summary(own), tested, own.evidence]
    return call.page(own.title, "Clusters", content)


def list_experiments(call: PageRequest) -> Response:
    return call.page("Experiments", "Experiments", experiments.listed(findings.experiments(call.store)))


def show_experiment(call: PageRequest) -> Response:
    found = findings.experiment(call.store, call.number("experiment"))
    if found.result is not None:
        account = findings.of_experiment(call.store, found)
        return call.page(
            account.title, "Experiments", [experiments.heading(found, account.title), accounts.page(account)]
        )
    title = found.kind.capitalize()
    swap = planned_swap(found.plan) if found.kind == "swap" else None
    rest = experiments.without_result(found, swap, trials_so_far(call.store, found.id) if swap else [])
    return call.page(title, "Experiments", [experiments.heading(found, title), rest], "experiment")


def show_agents(call: PageRequest) -> Response:
    judge, chosen = call.text("judge"), call.text("runs")
    part = None if chosen else newest_and_swapped(call.store)
    result = agents_of(call.store, part or select(call.store, chosen or "all"), judge)
    return call.page("Agents", "Agents", agents.page(result, agents.partial(len(part), judge) if part else None))


def _source(call: PageRequest) -> Any:
    """The library refuses one that it does not know."""
    return call.text("source")


ROUTES = [
    route("/clusters", list_clusters),
    route("/cluster", show_cluster),
    route("/experiments", list_experiments),
    route("/experiments/{experiment}", show_experiment),
    route("/agents", show_agents),
]
