"""What a command and a worker say to each other."""

from msgspec import Struct

from replay.engine.calls.side_calls import SideCall
from replay.engine.helper_model import Rubric
from replay.engine.plans import Plan
from replay.engine.playback.divergence import Divergence
from replay_store.errors import InputError, ReplayError, StoreError
from replay_store.records import Effect, RefusalKind, Setup


class Program(Struct, frozen=True):
    """How to import a system."""

    system: str
    directory: str
    check: str | None = None
    """In place of the system's own."""
    search_path: tuple[str, ...] = ()
    rubric: Rubric | None = None
    """In place of any check."""
    workdir: str | None = None
    interpreter: tuple[str, ...] | None = None
    """For a command that is Python, and can be run with capture inside it. Empty if it is this process's Python."""


class Job(Struct, frozen=True, tag=True):
    """With a `run`, carry it out. Else, with a strict plan, verify its parent. Else, only import."""

    program: Program
    store: str
    run: int | None = None
    plan: Plan = Plan()
    inputs: tuple[tuple[str, bytes, bool], ...] = ()
    """To try against the system's parameters: where each is from, its value, and whether it is CSV text."""
    ask: str | None = None
    """MODULE:FUNCTION of ours, called with the imported system and `question`. It gives the report's `answer`."""
    question: bytes = b""
    folder: str = ""
    """For its private copies. The pool chooses it."""
    shared_folder: str = ""
    keep: bool = False
    grade: bool = True
    metered: bool = False
    """Each live model call is asked for. The runner sets it."""
    survey: bool = False
    """Report which third-party modules were imported."""
    source_digests: dict[str, str] = {}
    """Those that earlier jobs have reported. The pool sets them."""
    keys: tuple[str, ...] = ()
    """Those that the command has met, as in its tasks, and that the store does not keep. The pool sets them."""


class Description(Struct, frozen=True):
    """Today's code."""

    setup: Setup
    digest: str
    """Of the system, its check, every recorded function, and the job's oracles."""
    modules: tuple[str, ...] = ()
    """Agents and tools with `off=`."""
    effects: dict[str, Effect] = {}
    """Each tool's, as declared."""
    irreversible: tuple[str, ...] = ()
    """Tools that a replay can neither run nor stand in for."""
    with_constants: frozenset[str] = frozenset()
    """Functions that name a text, a number or a collection defined outside them, which their digests leave out."""


class Refusal(Struct, frozen=True):
    """Why a job could not be done."""

    kind: RefusalKind
    reason: str

    def error(self) -> ReplayError:
        return InputError(self.reason) if self.kind == "input" else StoreError(self.reason)


class Report(Struct, frozen=True, tag=True):
    refusal: Refusal | None = None
    description: Description | None = None
    inputs: tuple[bytes, ...] = ()
    """The job's inputs, converted."""
    answer: bytes | None = None
    oracles: dict[str, str] = {}
    """For each oracle that was loaded, its function's name as `Opening.code` would give it."""
    imported: tuple[str, ...] = ()
    source_digests: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    side_calls: tuple[SideCall, ...] = ()
    """Of a job with no run to store them with."""
    out_of_budget: str | None = None
    """Why the budget stopped such a job."""

    # Of a verify.
    divergence: Divergence | None = None
    needs_leave: bool = False
    """It was not replayed, since its program has effects."""
    changed: tuple[str, ...] = ()
    """The recorded functions whose source is not what it was, and last "the system" if its own is not."""
    lapses: tuple[str, ...] = ()
    """The warnings that a regression test fails on: a recorded call has gone, or the replay was not offline."""
    reused: frozenset[int] = frozenset()
    rehearsed: dict[int, bytes | None] = {}
    passed: bool | None = None
    metrics: dict[str, float | None] = {}
    check_error: str | None = None


class Imported(Struct, frozen=True, tag=True):
    """The user's modules are loaded: the time limit starts now."""


class MayCall(Struct, frozen=True, tag=True):
    """Asks for one live model call, or to fire a tool. The answer is a Permission."""

    tool: str | None = None


class Permission(Struct, frozen=True, tag=True):
    refusal: str | None


class Spent(Struct, frozen=True, tag=True):
    model: str | None
    input_tokens: int | None
    output_tokens: int | None


class Preload(Struct, frozen=True, tag=True):
    modules: tuple[str, ...]


class StartMonitor(Struct, frozen=True, tag=True):
    pass


class Folder(Struct, frozen=True, tag=True):
    """A job's, for its monitor to remove."""

    path: str
    keep: bool
    """Unless it is empty."""


class Exited(Struct, frozen=True, tag=True):
    code: int
    left_running: bool = False
    """Some process that it started could not be ended."""


WorkerMessage = Job | Report | Imported | MayCall | Permission | Spent | Preload | StartMonitor | Folder | Exited
