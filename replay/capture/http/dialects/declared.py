"""An API that the user has described by the paths to its fields."""

from dataclasses import dataclass

from replay.capture.http.dialects.dialect import Dialect, Json, Said, at, tokens
from replay.capture.http.dialects.editing import Slot, joined, rewrite
from replay_store.errors import InputError


@dataclass
class Declared(Dialect):
    name: str
    text: str | None
    input_tokens: str | None
    output_tokens: str | None
    model_field: str

    def read(self, documents: list[Json]) -> Said:
        slots = self._slots(documents)
        said = Said(joined(slots), recognised=bool(slots if self.text else documents))
        said.cut_short = bool(documents) and documents[-1].get("done") is False
        for document in documents:
            if self.input_tokens and (sent := tokens(document, self.input_tokens)) is not None:
                said.input_tokens = sent
            if self.output_tokens and (received := tokens(document, self.output_tokens)) is not None:
                said.output_tokens = received
        if documents and not said.text:
            said.besides = documents[0] if len(documents) == 1 else {"events": documents}
        return said

    def tools(self, request: Json) -> list[str]:
        return []

    def edit(self, documents: list[Json], said: Said, before: Said) -> None:
        if not (slots := self._slots(documents)):
            raise InputError("its recorded reply has no text at the path that model_endpoint(text=...) names")
        rewrite(slots, said.text)

    def _slots(self, documents: list[Json]) -> list[Slot]:
        if self.text is None:
            return []
        above, _, last = self.text.rpartition(".")
        holders = [at(each, above) if above else each for each in documents if isinstance(at(each, self.text), str)]
        return [(holder, int(last) if isinstance(holder, list) else last) for holder in holders]
