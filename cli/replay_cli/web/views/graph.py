"""A run's agents in the order they first spoke. Links that go forward arc on the right, and back on the left."""

from replay.recordings.reading.feeds import Feeds, Link, Member
from replay.values.differences import shorten
from replay.wording import count
from replay_cli.web.markup import Element, Node, h
from replay_cli.web.views import parts

_WIDTH, _BOX, _HEIGHT, _GAP = 300, 168, 34, 16
_MOST = 60
_STRIP = range(20, 401)


def graph(feeds: Feeds) -> Node:
    members = feeds.members[:_MOST]
    if not members:
        return h("p.muted", "This run has no steps, so there is nothing to draw.")
    links = [link for link in feeds.links if max(link.source, link.target) < _MOST]
    goes_back = any(link.target < link.source for link in links)
    left = (_WIDTH - _BOX) // 2 if goes_back else 24
    drawing = h(
        "svg.graph",
        (_link(link, left) for link in links),
        (_member(at, member, left) for at, member in enumerate(members)),
        viewBox=f"0 -3 {_WIDTH} {_top(len(members)) - _GAP + 6}",
        role="group",
        aria_label="The agents of this run. Choosing one goes to its next step.",
    )
    hidden = len(feeds.members) - len(members)
    return [drawing, hidden > 0 and h("p.muted", f"{count(hidden, 'more agent')} did not fit."), _strip(feeds)]


def _strip(feeds: Feeds) -> Node:
    """A square for each step, for the mouse. A short run needs none, and a very long one would not fit."""
    squares = (
        h("span", title=f"{number} {feed.name}", data_step=number, class_=_hue(feeds.members[feed.member]))
        for number, feed in feeds.steps.items()
    )
    return len(feeds.steps) in _STRIP and h("div.strip", squares, aria_hidden="true")


def _hue(member: Member) -> str:
    return parts.hue(member.name) if member.kind == "agent" else "hue-none outside"


def _top(position: int) -> int:
    return position * (_HEIGHT + _GAP)


def _member(at: int, member: Member, left: int) -> Element:
    role = member.role or member.kind
    about = role + (f" · {count(len(member.steps), 'step')}" if len(member.steps) > 1 else "")
    corner = {"supervisor": 2, "critic": _HEIGHT // 2}.get(role, 7)
    return h(
        "g.member",
        len(member.name) > 20 and h("title", member.name),
        h("rect", width=_BOX, height=_HEIGHT, rx=corner),
        h("circle", cx=16, cy=_HEIGHT // 2, r=4),
        h("text.name", shorten(member.name, 20), x=28, y=15),
        h("text.role", shorten(about, 26), x=28, y=28),
        transform=f"translate({left} {_top(at)})",
        class_=_hue(member),
        data_member=at,
        role="button",
        tabindex=0,
    )


def _link(link: Link, left: int) -> Element:
    span = link.target - link.source
    if span == 1:
        x, start, end = left + _BOX // 2, _top(link.source) + _HEIGHT, _top(link.target)
        line, head = f"M{x} {start}V{end - 5}", f"M{x} {end}l-4 -7h8z"
    else:
        side = 1 if span > 0 else -1
        x = left + _BOX if span > 0 else left
        room = _WIDTH - x if span > 0 else left
        bulge = x + side * round(1.25 * room * abs(span) / (abs(span) + 2))
        start, end = _top(link.source) + _HEIGHT // 2 + 5 * side, _top(link.target) + _HEIGHT // 2 - 5 * side
        line = f"M{x} {start}C{bulge} {start} {bulge} {end} {x + 6 * side} {end}"
        head = f"M{x} {end}l{7 * side} -4v8z"
    return h(
        "g.link",
        h("path.line", d=line),
        h("path.head", d=head),
        class_=link.by_order and "by-order",
        data_link=f"{link.source}-{link.target}",
    )
