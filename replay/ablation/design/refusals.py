"""What makes an experiment pointless or unsafe, found before it spends."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from replay.ablation.design.forecast import PastRuns
from replay.ablation.design.source_scan import SourceScan
from replay.wording import listing, near_names
from replay.workers.requests import Loaded
from replay_store.errors import InputError

_HOW_TO_MAKE_A_MODULE = 'Give an agent or tool off=, or put it behind `if replay.enabled("NAME")`.'


def require_check(code: Loaded) -> None:
    if not code.has_check:
        raise InputError(
            f"{code.program.system} has no check, so there is nothing to measure. Add @replay.system(check=...), "
            "or give --check MODULE:FUNCTION."
        )


def require_reversible(code: Loaded, exempt: Iterable[str]) -> None:
    if tools := sorted(set(code.description.irreversible) - set(exempt)):
        raise InputError(
            f"An experiment calls each tool many times, and {listing(tools)} cannot be undone. Give each a "
            'stand_in= function, declare it effect="read" if it only reads, or let it fire with --allow NAME.'
        )


def unknown_module(name: str, known: Iterable[str], *, after_runs: bool = False) -> InputError:
    found = f"No run read a switch or called a module {name!r}" if after_runs else f"{name!r} cannot be turned off"
    return InputError(
        f"{found}: it is neither an agent or tool with off=, nor a switch. "
        f"{near_names(name, sorted(known), 'modules')} {_HOW_TO_MAKE_A_MODULE}"
    )


def no_modules(code: Loaded) -> InputError:
    return InputError(f"{code.program.system} has no module to turn off. {_HOW_TO_MAKE_A_MODULE}")


class Known(Struct, frozen=True):
    """What importing a program, reading its text and its recorded runs show. A name is refused only if none of them
    leaves room for it."""

    code: Loaded
    sources: SourceScan
    history: PastRuns

    @property
    def modules(self) -> list[str]:
        return list(dict.fromkeys([*self.code.description.modules, *sorted(self.sources.switches or ())]))

    @property
    def has_every_module(self) -> bool:
        return self.sources.switches is not None and self.sources.with_off <= len(self.code.description.modules)

    def require_modules(self, names: Iterable[str]) -> None:
        if self.has_every_module and (unknown := self._never_read(set(names) - set(self.modules))):
            raise unknown_module(min(unknown), self.modules)

    def require_settings(self, names: Iterable[str]) -> None:
        known = self.sources.settings
        if known is not None and (unknown := self._never_read(set(names) - known)):
            raise InputError(
                f"The program never reads the setting {min(unknown)!r}, so giving it would change nothing. "
                f"{near_names(min(unknown), sorted(known), 'settings')} Read it with replay.config. If an installed "
                "package does, record a run first."
            )

    def _never_read(self, names: set[str]) -> set[str]:
        """A recorded run can vouch for a name that only an installed package reads."""
        return names - {key.partition(":")[2] for _, seen in self.history.runs for key in seen.read}

    def require_metrics(self, names: Sequence[str]) -> None:
        known = dict.fromkeys(metric for _, seen in self.history.runs for metric in seen.metrics)
        for name in names:
            if known and name not in known and name not in self.sources.words:
                raise InputError(f"The check gives no metric {name!r}. {near_names(name, known, 'metrics')}")

    def require_calls(self, most: int | None, tasks: int) -> None:
        fewest = min((seen.upkeep.model_calls for _, seen in self.history.runs), default=0) * min(2, tasks)
        if most is not None and most < fewest:
            raise InputError(
                f"--max-calls {most} is too small for any answer: going by the recorded runs, even the first "
                f"tasks take {fewest:.0f} model calls. Raise it; --dry-run says what the whole would take."
            )
