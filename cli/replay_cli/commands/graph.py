import re
from collections import defaultdict
from collections.abc import Iterator

import click

import replay
from replay.recordings.reading.graph import Edge, Folding, Graph, Node
from replay.wording import count, listing
from replay_cli import options
from replay_cli.terminal import screen

_VERBS = {"call": "called by", "reply": "after", "data": "uses"}


@click.command("graph")
@options.run
@click.option("--by", type=click.Choice(["step", "agent", "role"]), default="step", help="What a node is.")
@click.option(
    "--format", "form", type=click.Choice(["text", "mermaid", "dot", "json"]), default="text", help="Default: text."
)
@options.common
def command(run: int, by: Folding, form: str, store: str | None, as_json: bool) -> None:
    """Draw what fed what in a run: calls, replies, and data that reappears in a later input.

    \b
      replay graph --run 41 --by agent
      replay graph --run 41 --format dot | dot -Tsvg > run.svg
    """
    graph = replay.graph(run, by=by, store=store)
    if as_json or form == "json":
        screen.print_json(graph)
    elif form == "text":
        render(graph)
    else:
        for line in (_mermaid if form == "mermaid" else _dot)(graph):
            screen.say(line)


def _title(graph: Graph, node: Node) -> str:
    calls = f"{node.id} " if graph.by == "step" else ""
    sort = node.role or node.kind
    return f"{calls}{node.name}" + ("" if sort == node.name else f" ({sort})")


def _telling(graph: Graph) -> list[Edge]:
    """That one step came after another says nothing new if it also used its output."""
    used = {(edge.source, edge.target) for edge in graph.edges if edge.kind == "data"}
    return [edge for edge in graph.edges if edge.kind != "reply" or (edge.source, edge.target) not in used]


def render(graph: Graph) -> None:
    screen.say(screen.paint(f"Run {graph.run} by {graph.by}: {count(len(graph.nodes), 'node')}.", "bold"))
    screen.say()
    names = {node.id: f"{node.name} ({node.id})" if graph.by == "step" else node.name for node in graph.nodes}
    sources: defaultdict[tuple[int | str, str], list[str]] = defaultdict(list)
    for edge in _telling(graph):
        sources[edge.target, edge.kind].append(names[edge.source])
    rows = [
        (
            _title(graph, node),
            "; ".join(
                f"{verb} {listing(sources[node.id, kind])}" for kind, verb in _VERBS.items() if sources[node.id, kind]
            ),
        )
        for node in graph.nodes
    ]
    screen.table([], rows)


def _mermaid(graph: Graph) -> Iterator[str]:
    ids = {node.id: f"n{position}" for position, node in enumerate(graph.nodes, 1)}
    yield "flowchart TD"
    for node in graph.nodes:
        label = re.sub(r"[^\w ().,-]", lambda found: f"#{ord(found[0])};", _title(graph, node))
        yield f'  {ids[node.id]}["{label}"]' if node.kind == "agent" else f'  {ids[node.id]}(["{label}"])'
    arrows = {"call": "-->", "reply": "-.->", "data": "==>"}
    for edge in _telling(graph):
        yield f"  {ids[edge.source]} {arrows[edge.kind]}|{edge.kind}| {ids[edge.target]}"


def _dot(graph: Graph) -> Iterator[str]:
    ids = {node.id: f"n{position}" for position, node in enumerate(graph.nodes, 1)}
    yield f"digraph run_{graph.run} {{"
    for node in graph.nodes:
        label = screen.safe(_title(graph, node)).replace("\\", "\\\\").replace('"', '\\"')
        yield f'  {ids[node.id]} [label="{label}", shape={"box" if node.kind == "agent" else "ellipse"}];'
    styles = {"call": "solid", "reply": "dotted", "data": "bold"}
    for edge in _telling(graph):
        yield f'  {ids[edge.source]} -> {ids[edge.target]} [label="{edge.kind}", style={styles[edge.kind]}];'
    yield "}"
