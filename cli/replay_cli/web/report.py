"""`report`: one HTML file that needs no server, no network and no script."""

import os
import time
from pathlib import Path

from msgspec import Struct

from replay import InputError
from replay.inputs.text import File
from replay.judges.agents import agents_of
from replay.labels.clusters import clusters_of
from replay.recordings.label_choice import LabelSources
from replay.recordings.reading.runs import failures, select
from replay.traces.exports.targets import replacing, start_of
from replay.wording import Suggestion, count, listing
from replay_cli import phrases
from replay_cli.web import assets, findings
from replay_cli.web.views import agents, clusters
from replay_cli.web.views.accounts import Account
from replay_cli.web.views.report import document
from replay_store.codec.scrubber import leaving_keys_out
from replay_store.database import StorePath
from replay_store.store import Store

MOST_EXPERIMENTS = 30
"""In the report of a whole store."""
_DOCTYPE = b"<!doctype html>"


class ReportResult(Struct, frozen=True, kw_only=True):
    out: str
    title: str
    findings: list[str]
    warnings: list[str]
    next: list[Suggestion]


def report(
    out: File,
    *,
    cluster: str | None = None,
    experiment: int | None = None,
    source: LabelSources | None = None,
    store: StorePath = None,
) -> ReportResult:
    """Write the report of one `cluster`, of one `experiment` such as a swap, or else of the whole store."""
    if cluster is not None and experiment is not None:
        raise InputError("A report is of one thing. Give --cluster or --swap, not both.")
    with leaving_keys_out(), Store(store) as opened, replacing(out) as draft:
        if draft.suffix.lower() not in (".html", ".htm") and start_of(Path(out)).lower() not in (b"", _DOCTYPE):
            raise InputError(f"{out} is not a web page, and is not overwritten. Name a new file, as in report.html.")
        limits: list[str] = []
        about = opened.path.name
        if experiment is not None:
            told = [_of_experiment(opened, experiment)]
            title, about = told[0].title, f"Experiment {experiment} of {about}"
        elif cluster is not None:
            told = findings.of_cluster(opened, cluster, source)
            title = told[0].title
        else:
            title = "Which agent should change?"
            about, told, limits = _of_store(opened, source)
        subtitle = f"{about} · written {phrases.when(time.time())} by replay"
        draft.write_text(document(title, subtitle, told, limits, assets.stylesheet()), encoding="utf-8")
    return ReportResult(
        out=os.fspath(out),
        title=title,
        findings=[each.answer for each in told],
        warnings=limits,
        next=[Suggestion("It quotes tasks and messages, so read it before you pass it on. Open it in any browser.")],
    )


def _of_experiment(store: Store, number: int) -> Account:
    found = findings.experiment(store, number)
    if found.result is None:
        raise InputError(
            f"Experiment {number} ({found.kind}) has no result to report. Finish it with --continue, or choose "
            "another from `replay experiments`."
        )
    return findings.of_experiment(store, found)


def _of_store(store: Store, source: LabelSources | None) -> tuple[str, list[Account], list[str]]:
    runs = select(store, "all")
    estimates, spread = agents_of(store, runs), clusters_of(store, source=source)
    told = [agents.account(estimates)] if estimates.agents else []
    told += [clusters.account(spread)] if spread.clusters else []
    every = findings.experiments(store)
    done = [each.id for each in reversed(every) if each.status == "finished"]
    told += [_of_experiment(store, number) for number in done[:MOST_EXPERIMENTS]]
    limits = [f"Left out: {count(len(done) - MOST_EXPERIMENTS, 'older experiment')}."] * (len(done) > MOST_EXPERIMENTS)
    if unfinished := [each.id for each in every if each.status != "finished"]:
        limits.append(f"Left out, since they have no result: experiments {listing(unfinished)}.")
    systems = listing(sorted({run.system for run in runs}), 4) or store.path.name
    return f"{systems}: {count(len(runs), 'run')}, {len(failures(store)):,} failed", told, limits
