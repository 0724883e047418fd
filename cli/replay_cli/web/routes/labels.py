"""The queue, and saving what a person says of a run."""

from msgspec.structs import asdict
from starlette.responses import RedirectResponse, Response

from replay_cli.web.routes.endpoints import PageRequest, data, route
from replay_cli.web.routes.runs import run_page
from replay_cli.web.views import queue as views
from replay_cli.web.visits import Action


def begin(call: PageRequest) -> Response:
    """Each tab has a pass of its own, with its own skips and undo."""
    with call.site.visits.lock:
        name = call.site.visits.start_queue(call.text("runs"), bool(call.text("again")))
    return RedirectResponse(f"/annotate/{name}", 303)


def show_current(call: PageRequest) -> Response:
    name = call.text("visit") or ""
    with call.site.visits.lock:
        visit = call.site.visits.get(name)
        if (queue := visit.queue) is None:
            return RedirectResponse("/annotate", 303)
        visit.pass_over_labelled()
        if (current := queue.current) is None:
            end = views.end(queue.summary(), name, was_empty=not queue.order)
            return call.page("Annotate", "Annotate", end, "queue")
        progress = views.progress(queue)
    return run_page(call, current, name, progress)


def act(call: PageRequest) -> Response:
    action = call.body(Action)
    with call.site.visits.lock:
        return data(**asdict(call.site.visits.get(call.text("visit") or "").do(action)))


ROUTES = [route("/annotate", begin), route("/annotate/{visit}", show_current), route("/annotate/{visit}", act, "POST")]
