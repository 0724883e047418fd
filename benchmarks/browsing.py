"""A real server and a real Chromium, for the benchmark of the page and for its tests."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

_QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
    --disable-sync"""


def find_chromium():
    """From $REPLAY_CHROMIUM, else from PATH. It is never downloaded."""
    names = [os.environ.get("REPLAY_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET.split())
        yield browser
        browser.close()


def start_afresh(arguments):
    return subprocess.Popen([sys.executable, "-P", "-m", "replay_cli", *arguments], stdout=subprocess.PIPE, text=True)


class Server:
    """`replay serve`, in a process of its own."""

    def __init__(self, *arguments, port=0, start=start_afresh):
        self.process = start(list(map(str, ["serve", "--json", "--port", port, *arguments])))
        printed = json.loads("".join(iter(self._line, "}\n")) + "}")
        self.url, self.port = printed["url"], printed["port"]
        self.origin, _, self.token = self.url.partition("/?token=")

    def _line(self):
        if line := self.process.stdout.readline():
            return line
        raise RuntimeError("The server ended before it printed its address.")

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
