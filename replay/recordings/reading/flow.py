"""The DAG of a run's steps. It explains a run and ranks suspects; no replay depends on it.

Every edge goes from a step to one that started later:

call
    To a step made inside it.
reply
    To the next steps that its caller made once it had the reply.
data
    To a step in whose input some of its output reappears.
"""

import re
from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from replay.values.differences import leaves
from replay_store.records import Run, Step
from replay_store.store import Store
from replay_store.trees import StepTree, events

if TYPE_CHECKING:
    import networkx

    Dag = networkx.DiGraph[int]

_WORD = re.compile(r"\w+(?:\.\d+)?")
_PHRASE_WORDS = 6
_SOURCES = 8
_REPLIES = 64
_NEW_PHRASES = 16
_REMEMBERED = 4096
_DISTANCE = {"data": 1, "call": 1, "reply": 3}

EdgeKind = Literal["call", "reply", "data"]
Phrase = tuple[str, ...]


class Flow(NamedTuple):
    steps: list[Step]
    edges: dict[tuple[int, int], list[EdgeKind]]
    in_output: set[int]
    """The steps whose words are in the run's output."""


def flow_of(store: Store, run: Run) -> Flow:
    tree = StepTree(store.steps(run.id))
    edges: dict[tuple[int, int], list[EdgeKind]] = {}
    outputs = _Outputs(tree)
    replied: defaultdict[int | None, list[Step]] = defaultdict(list)

    def link(source: int, target: int, kind: EdgeKind) -> None:
        if source < target and source in tree.steps:
            edges.setdefault((source, target), []).append(kind)

    for starts, step in events(tree.steps.values()):
        if starts:
            link(step.parent or 0, step.step, "call")
            for earlier in replied[step.parent]:
                if _same_branch(earlier, step):
                    link(earlier.step, step.step, "reply")
            for source in outputs.found_in(store.plain(step.input), step.step):
                link(source, step.step, "data")
        elif step.end is not None:
            parallel = [
                s for s in replied[step.parent] if s.end and (s.end.event > step.event or not _same_branch(s, step))
            ]
            replied[step.parent] = [*parallel[-_REPLIES:], step]
            outputs.add(step, store.plain(step.end.output))
    in_output = set(outputs.found_in(store.plain(run.end and run.end.output), 0))
    return Flow(list(tree.steps.values()), edges, in_output)


def dag_of(store: Store, run: Run) -> "Dag":
    """A node has `kind`, `name`, `agent`, `role` and `in_output`; an edge has a list of `kinds`."""
    import networkx

    flow = flow_of(store, run)
    dag: Dag = networkx.DiGraph()
    for step in flow.steps:
        facts = {"kind": step.kind, "name": step.name, "agent": step.agent, "role": step.opening.role}
        dag.add_node(step.step, **facts, in_output=step.step in flow.in_output)
    dag.add_edges_from((source, target, {"kinds": kinds}) for (source, target), kinds in flow.edges.items())
    return dag


def upstream(dag: "Dag", step: int) -> list[int]:
    """The steps that led to this one, nearest first. One whose words it was given is nearer than one that
    merely came before it."""
    import networkx

    distances = networkx.single_source_dijkstra_path_length(
        dag.reverse(copy=False),
        step,
        weight=lambda _a, _b, edge: min(_DISTANCE[kind] for kind in edge["kinds"]),
    )
    return sorted(distances.keys() - {step}, key=lambda number: (distances[number], number))


def _same_branch(a: Step, b: Step) -> bool:
    first, second = f"{a.opening.lane}.", f"{b.opening.lane}."
    return first.startswith(second) or second.startswith(first)


class _Outputs:
    """The outputs so far, each text in them indexed by its first words."""

    def __init__(self, tree: StepTree) -> None:
        self._tree = tree
        self._sources: dict[Phrase, list[int]] = {}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        self._phrases: list[Phrase] = []
        self._searched: OrderedDict[tuple[type, Any], tuple[str, set[Phrase], int]] = OrderedDict()
        """For recent texts: their words, the phrases found in them, and how many phrases there were by then."""
        self._given: dict[int, tuple[set[Phrase], set[int]]] = {}

    def found_in(self, value: Any, reader: int) -> list[int]:
        phrases = {phrase for leaf in leaves(value) for phrase in self._phrases_in(leaf)}
        sources = {source for phrase in phrases for source in self._sources[phrase]}
        self._given[reader] = phrases, sources
        return sorted(sources)

    def _phrases_in(self, leaf: Any) -> set[Phrase]:
        """A conversation's messages come again each turn, and are then searched only for the phrases that are new."""
        key = type(leaf), leaf
        spaced, found, known = self._searched.pop(key, ("", set[Phrase](), -_NEW_PHRASES - 1))
        if len(self._phrases) - known <= _NEW_PHRASES:
            found.update(phrase for phrase in self._phrases[known:] if f" {' '.join(phrase)} " in spaced)
        else:
            words = _words(leaf)
            spaced = f" {' '.join(words)} "
            starts = (words[at : at + n] for at, word in enumerate(words) for n in self._lengths.get(word, ()))
            found.update(filter(self._sources.__contains__, starts))
        self._searched[key] = spaced, found, len(self._phrases)
        if len(self._searched) > _REMEMBERED:
            self._searched.popitem(last=False)
        return found

    def add(self, step: Step, output: Any) -> None:
        """A step is the source of what it adds. It passes on what it was given only if that is all it says."""
        given, feeders = self._given.pop(step.step, (set(), set()))
        parts = [words[:_PHRASE_WORDS] for words in map(_words, leaves(output)) if words]
        phrases = {part for part in parts if len(parts) == 1 or len(" ".join(part)) > 2}
        for phrase in (phrases - given) or phrases:
            others = [
                s for s in self._sources.get(phrase, ()) if s not in feeders and self._tree.steps[s].parent != step.step
            ]
            if phrase not in self._sources:
                self._phrases.append(phrase)
            self._sources[phrase] = [*others[-_SOURCES:], step.step]
            self._lengths[phrase[0]].add(len(phrase))


def _words(leaf: Any) -> Phrase:
    return () if leaf is None or isinstance(leaf, bool) else tuple(_WORD.findall(str(leaf)))
