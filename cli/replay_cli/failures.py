"""How a command fails: a message on standard error, never a traceback, and status 1 or 2."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from replay import InputError, ReplayError
from replay_cli.terminal import screen


@contextmanager
def reported(*, as_json: bool) -> Iterator[None]:
    def fail(message: str, status: int, **more: object) -> NoReturn:
        click.echo(f"{screen.paint('Error:', 'red', err=True)} {screen.safe(message, lines=True)}", err=True)
        if as_json:
            screen.print_json({"error": message, **more})
        sys.exit(status)

    try:
        yield
    except click.UsageError as error:
        if as_json:
            screen.print_json({"error": error.format_message()})
        raise
    except InputError as error:
        fail(str(error), 2)
    except ReplayError as error:
        divergence = getattr(error, "divergence", None)
        fail(str(error), 1, **{"reproduced": False, "divergence": divergence} if divergence else {})
    except KeyboardInterrupt:
        fail("Interrupted. What was done is stored; a command that has --continue goes on from there.", 1)
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise  # click ends quietly.
        fail(f"{error.filename or 'Output'}: {error.strerror or error}.", 1)
