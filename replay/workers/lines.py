"""The connections between a command, its server, its monitors and its workers."""

import json
import os
import socket
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeAlias

import msgspec

from replay.workers.jobs import WorkerMessage

Line: TypeAlias = "Connection[Any, Any]"


def send(line: Line, message: WorkerMessage) -> None:
    # The standard library's JSON takes lone surrogates, which a user's values may hold.
    line.send_bytes(json.dumps(msgspec.to_builtins(message)).encode())


def receive(line: Line) -> Any:
    """The next message, or None once the other end has gone."""
    try:
        return msgspec.convert(json.loads(line.recv_bytes()), WorkerMessage, str_keys=True)
    except (EOFError, OSError):
        return None


def open_line(line: Line) -> Line:
    """A new one, whose other end the other side takes with `receive_line`."""
    ours, theirs = Pipe()
    with theirs, _socket_of(line) as carrier:
        socket.send_fds(carrier, [b"."], [theirs.fileno()])
    return ours


def receive_line(line: Line) -> "Line | None":
    with suppress(OSError), _socket_of(line) as carrier:
        for descriptor in socket.recv_fds(carrier, 1, 1)[1]:
            os.set_inheritable(descriptor, False)
            return Connection(descriptor)
    return None


def hang_up(line: Line) -> None:
    """Say no more. Replies still come."""
    with suppress(OSError), _socket_of(line) as carrier:
        carrier.shutdown(socket.SHUT_WR)


def _socket_of(line: Line) -> socket.socket:
    carrier = socket.socket(fileno=os.dup(line.fileno()))
    carrier.setblocking(True)  # Whatever `socket.setdefaulttimeout` was told.
    return carrier
