"""Starting Python and importing replay takes a third of a second, and tests would do it thousands of times.

A launcher has done both, and forks a new process whenever it is asked: a fork server, or a `replay` command. That
process gets the asker's environment, folder and standard streams, and shares nothing with earlier ones.

    test ── launcher ── parent ── server or command

The parent reports the process's exit status, passes signals on, and kills it if the asker hangs up.
"""

import atexit
import gc
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

READ_AT_START = re.compile(r"(PYTHON|LC_|LD_).*|LANG|TZ")
"""Variables that a process cannot be given once Python has started."""


def _fixed(environment):
    return {name: value for name, value in environment.items() if READ_AT_START.fullmatch(name)}


class Launcher:
    def __init__(self, sort, environment, *descriptors):
        """`sort` is "server" or "command". A launcher of commands is given the line to a launcher of servers."""
        self.line, theirs = socket.socketpair()
        self._fixed = _fixed(environment)
        with theirs:
            descriptors = (theirs.fileno(), *descriptors)
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, sort, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )

    def suits(self, environment):
        return _fixed(environment) == self._fixed

    def close(self):
        self._process.kill()
        self._process.wait()
        self.line.close()


class Launched:
    """As much of Popen as is needed."""

    def __init__(self, launcher, arguments, environment, descriptors):
        """The first three `descriptors` become its standard streams. Any others follow its `arguments`."""
        self._line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(launcher, [b"."], [theirs.fileno(), *descriptors])
        self._line.sendall(json.dumps([arguments, environment, os.getcwd()]).encode() + b"\n")
        assert self._line.recv(1), "The launcher has gone."
        self.returncode = None

    def send_signal(self, number):
        with suppress(OSError):  # It has ended.
            self._line.send(bytes([number]))

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        if self.returncode is None:
            with self._line:
                self._line.settimeout(timeout)
                self.returncode = int(self._line.recv(16))
        return self.returncode


def forking_servers(launcher, spawn):
    """In place of `pool.spawn_server`, which is `spawn`."""
    from replay.workers.pool import server_environment

    fixed = _fixed(server_environment({}))

    def fork(control, shared, environment, interpreter=()):
        if interpreter or _fixed(environment) != fixed:
            return spawn(control, shared, environment, interpreter)
        with open(os.devnull) as nothing:
            return Launched(launcher, [str(shared)], environment, [nothing.fileno(), 2, 2, control])

    return fork


def run_command(launcher, arguments, input, timeout):
    """The exit status, standard output and standard error of `replay ARGUMENTS`."""

    def write(descriptor):
        with suppress(BrokenPipeError), open(descriptor, "w") as pipe:
            pipe.write(input or "")

    def read(descriptor):
        with open(descriptor) as pipe:
            return pipe.read()

    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
    process = Launched(launcher, arguments, dict(os.environ), [stdin, stdout, stderr])
    for descriptor in (stdin, stdout, stderr):
        os.close(descriptor)
    with ThreadPoolExecutor(3) as threads:
        threads.submit(write, to_stdin)
        out, err = threads.submit(read, from_stdout), threads.submit(read, from_stderr)
        return process.wait(timeout), out.result(), err.result()


def start_command(launcher, arguments):
    """`replay ARGUMENTS`, with a pipe for its `stdout`."""
    reading, writing = os.pipe()
    with open(os.devnull) as nothing, open(writing, "w"):
        process = Launched(launcher, arguments, dict(os.environ), [nothing.fileno(), writing, 2])
    process.stdout = os.fdopen(reading)
    return process


def _fork_on_request(requests):
    """Returns only in a new process, with its arguments and its other descriptors."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while descriptors := socket.recv_fds(requests, 1, 5)[1]:
        if os.fork() == 0:
            break
        for descriptor in descriptors:
            os.close(descriptor)
    else:
        os._exit(0)

    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    asker, *descriptors = descriptors
    with open(asker, "rb", closefd=False) as line:
        arguments, environment, folder = json.loads(line.readline())
    os.write(asker, b".")  # From now on, each byte that comes is a signal.
    ended, ending = os.pipe()
    if pid := os.fork():
        try:
            for descriptor in descriptors:
                os.close(descriptor)
            _report_exit(pid, asker, ended, ending)
        finally:
            os._exit(0)

    for descriptor in (asker, ended, ending):
        os.close(descriptor)
    os.setsid()
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return arguments, descriptors[3:]


def _report_exit(pid, asker, ended, ending):
    os.set_blocking(ending, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(ending)
    watched = [asker, ended]
    while not (child := os.waitpid(pid, os.WNOHANG))[0]:
        if asker in select.select(watched, [], [])[0]:
            if not (asked := os.read(asker, 1)):
                watched.remove(asker)
            os.kill(pid, asked[0] if asked else signal.SIGKILL)
    os.write(asker, b"%d" % os.waitstatus_to_exitcode(child[1]))


def _launch_servers(requests):
    from replay.workers import fork_server

    fork_server.warm_up()
    arguments, descriptors = _fork_on_request(requests)
    sys.argv[:] = ["-c", *map(str, descriptors), *arguments]
    fork_server.serve()


def _launch_commands(requests, servers):
    import replay
    from replay.workers import pool
    from replay_cli import failures  # noqa: F401
    from replay_cli.main import COMMANDS, main
    from replay_store import schema  # noqa: F401

    for name in COMMANDS:
        main.get_command(None, name)
    with suppress(ImportError):
        import genai_prices.data  # noqa: F401
        import uvicorn  # noqa: F401

        import replay_cli.web.server  # noqa: F401
    for name in replay.__all__:
        getattr(replay, name)
    pool.spawn_server = forking_servers(servers, pool.spawn_server)
    sys.argv[1:], _ = _fork_on_request(requests)
    try:
        main(prog_name="replay")
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        _exit_without_teardown(ending.code)


def _exit_without_teardown(status):
    """Taking every module apart would copy all of the launcher's memory, which costs more than most commands."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    del __file__  # Or a run would take this file for a part of the user's program.
    launch = {"server": _launch_servers, "command": _launch_commands}[sys.argv[1]]
    launch(*(socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[2:]))
