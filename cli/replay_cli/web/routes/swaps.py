"""Estimating, starting, watching and cancelling a swap. A request gives a value, and never names code or a file."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response

from replay import InputError
from replay.causes.stored_swaps import planned_swap, swap_evidence, trials_so_far
from replay.recordings.reading.passages import one_step
from replay_cli.web import findings
from replay_cli.web.routes.endpoints import PageRequest, data, route
from replay_cli.web.views import swaps as views
from replay_cli.web.visits import typed_reply

_Number = Annotated[int, Meta(ge=0, le=10**9)]


class Proposal(Struct, frozen=True, forbid_unknown_fields=True):
    run: _Number
    step: _Number
    reply: str
    max_calls: _Number | None = None


def estimate(call: PageRequest) -> Response:
    asked, substitute = _proposal(call)
    return data(views.estimate(call.site.swaps.estimate(asked.run, asked.step, substitute)))


def start(call: PageRequest) -> Response:
    asked, substitute = _proposal(call)
    return data(job=call.site.swaps.start(call.store, asked.run, asked.step, substitute, asked.max_calls).name)


def go_on(call: PageRequest) -> Response:
    found = findings.experiment(call.store, call.number("experiment"))
    swap = planned_swap(found.plan) if found.kind == "swap" and found.result is None else None
    if swap is None or not swap.has_value:
        raise InputError("Only an unfinished swap of a written reply can go on from here. Use --continue.")
    return data(job=call.site.swaps.start(call.store, swap.run, swap.step, swap.substitute, None, going_on=True).name)


def watch(call: PageRequest) -> Response:
    job = call.site.swaps.get(call.text("job") or "")
    ended = job.ended.is_set()
    if ended and job.result is not None:
        return data(views.verdict(swap_evidence(call.store, job.result)), ended=True, said=job.result.reason)
    experiment = job.experiment if ended else job.find_experiment(call.store)
    trials = trials_so_far(call.store, experiment) if experiment else []
    if ended:
        return data(views.stopped(job.failure or "", trials, experiment), ended=True, said=job.failure)
    activity = "Cancelling" if job.cancelled.is_set() else job.activity
    return data(views.running(activity, job.notices, trials), ended=False)


def cancel(call: PageRequest) -> Response:
    call.site.swaps.get(call.text("job") or "").cancelled.set()
    return data()


def _proposal(call: PageRequest) -> tuple[Proposal, Any]:
    asked = call.body(Proposal)
    return asked, typed_reply(asked.reply, one_step(call.store, call.store.run(asked.run), asked.step).output)


ROUTES = [
    route("/swaps/estimate", estimate, "POST"),
    route("/swaps", start, "POST"),
    route("/swaps/{job}", watch),
    route("/swaps/{job}/cancel", cancel, "POST"),
    route("/experiments/{experiment}/continue", go_on, "POST"),
]
