"""Capture through requests."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replay.capture.http.answers import Head
from replay.capture.http.exchanges import Exchange, Items, is_captured
from replay.capture.http.request import HttpRequest
from replay.capture.patches import patched

_CHUNK = 2**16


@contextmanager
def capturing(requests: Any) -> Iterator[None]:
    with patched(requests.adapters.HTTPAdapter, "send", _sending):
        yield


def _sending(original: Any) -> Any:
    def send(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not is_captured():
            return original(adapter, request, *args, **options)
        body = _bytes_of(request.body)
        headers = {_text(name).lower(): _text(value) for name, value in request.headers.items()}
        exchange = Exchange(HttpRequest(request.method, request.url, headers, body))
        real: list[Any] = []

        def really(wanted: HttpRequest) -> Items:
            sent = request.copy()
            if wanted is not exchange.request:
                sent.url, sent.headers, sent.body = wanted.url, type(sent.headers)(wanted.headers), wanted.body
            elif not isinstance(request.body, str | bytes | None):
                sent.body = body
            raw = (response := original(adapter, sent, *args, **options)).raw
            try:
                real.append(raw)
                yield Head.decoded(response.status_code, list(raw.headers.items()), response.reason or "")
                if hasattr(raw, "read1"):  # The others wait until a chunk is full.
                    yield from iter(lambda: raw.read1(_CHUNK, decode_content=True), b"")
                else:
                    yield from raw.stream(_CHUNK, decode_content=True)
            finally:
                response.close()

        items = exchange.open(really)
        head = next(items)
        return adapter.build_response(request, _Raw(exchange, head, items, real[0] if real else None))

    return send


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def _bytes_of(body: Any) -> bytes:
    if hasattr(body, "read"):
        body = body.read()
    if body is None or isinstance(body, bytes | bytearray | memoryview):
        return bytes(body or b"")
    return body.encode() if isinstance(body, str) else b"".join(map(_bytes_of, body))


class _Raw(io.RawIOBase):
    """As much of urllib3's response as requests and its users read."""

    def __init__(self, exchange: Exchange, head: Head, items: Items, real: Any) -> None:
        self._exchange, self._items, self._unread = exchange, items, b""
        self.status, self.reason, self.decode_content = head.status, head.reason, True
        self.headers: dict[str, str] = {}
        for name, value in head.headers:
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.version = getattr(real, "version", 11)
        self.retries = getattr(real, "retries", None)
        self._original_response = getattr(real, "_original_response", None)  # Where requests finds cookies.

    def _take(self, most: int | None) -> bytes:
        data = self._unread or self._exchange.gave(next(self._items, b""))
        if not data:
            self._exchange.finish()  # requests does not close a response that it has read to the end.
        taken = data[:most]
        self._unread = data[len(taken) :]
        return taken

    def stream(self, amt: int | None = _CHUNK, decode_content: bool | None = None) -> Iterator[bytes]:
        return iter(lambda: self._take(amt), b"")

    def read(self, amt: int | None = -1, decode_content: bool | None = None) -> bytes:
        if amt is None or amt < 0:
            return b"".join(self.stream(None))
        data = b""
        while len(data) < amt and (more := self._take(amt - len(data))):
            data += more
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._exchange.finish():
                list(self._items)
            self._items.close()

    release_conn = close
