"""An API that the user has described by the paths to its fields."""

import copy
from dataclasses import dataclass
from typing import Any

from replay.capture.http.dialects.dialect import Dialect, Json, Said, at, tokens
from replay_store.errors import InputError


@dataclass
class Declared(Dialect):
    name: str
    text: str | None
    input_tokens: str | None
    output_tokens: str | None
    model_field: str

    def read(self, documents: list[Json]) -> Said:
        said = Said()
        for document in documents:
            if self.text and isinstance(piece := at(document, self.text), str):
                said.text += piece
            if self.input_tokens and (sent := tokens(document, self.input_tokens)) is not None:
                said.input_tokens = sent
            if self.output_tokens and (received := tokens(document, self.output_tokens)) is not None:
                said.output_tokens = received
        if documents and not said.text:
            said.besides = documents[0] if len(documents) == 1 else {"events": documents}
        return said

    def tools(self, request: Json) -> list[str]:
        return []

    def write(self, said: Said, request: Json, recorded: list[Json]) -> Json:
        return self.write_events(said, request, recorded)[0]

    def write_events(self, said: Said, request: Json, recorded: list[Json]) -> list[Json]:
        """The recorded reply, with the text in the first place that had any."""
        documents = copy.deepcopy(recorded)
        holders = [each for each in documents if self.text and isinstance(at(each, self.text), str)]
        if not holders or self.text is None:
            raise InputError("its recorded reply has no text at the path that model_endpoint(text=...) names")
        above, _, last = self.text.rpartition(".")
        for document in holders:
            holder: Any = at(document, above) if above else document
            key: Any = int(last) if isinstance(holder, list) else last
            holder[key] = said.text if document is holders[0] else ""
        return documents
