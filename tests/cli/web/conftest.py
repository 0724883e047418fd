import importlib.util
import json
import os
import shutil
import urllib.error
import urllib.request
from contextlib import ExitStack
from functools import partial

import pytest

import replay
from benchmarks import browsing
from tests.launcher import start_command

TEAM = """
    @dataclass
    class Plan:
        year: int

    @replay.agent(role="supervisor")
    def planner(question: str) -> Plan:
        return Plan(2023)

    @replay.tool(effect="read")
    def lookup(year: int) -> str:
        while year == 1999 and os.path.exists("stall"):
            time.sleep(0.02)
        return "sales of 2023" if year == 2023 else "sales of 2024"

    @replay.agent(role="worker")
    def researcher(plan: Plan) -> str:
        return lookup(plan.year)

    @replay.system(check=check, deterministic=True)
    def solve(question: str) -> str:
        return researcher(planner(question))
"""

FEATURES_OFF = [
    # Or each test's window loads pages for its address bar, which costs more than the test.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    # This list replaces Playwright's, of which these keep Chromium off the network and its input in order.
    *("AimEnabled", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch"),
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "LensOverlay"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
]


def _needs(present, what):
    """CI must not pass by skipping."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This needs {what}.")


@pytest.fixture(scope="session")
def first_recording(tmp_path_factory):
    return tmp_path_factory.mktemp("web") / "recordings"


@pytest.fixture
def team(project, first_recording):
    """Runs 1 to 4 fail and run 5 passes. Steps: 1 planner, 2 researcher, 3 lookup. Any other year fixes a
    failure, and 1999 hangs while the file `stall` exists."""
    project.team(TEAM)
    tasks = [{"id": f"t{n}", "input": f"question {n}", "expected": f"sales of {2024 - n // 5}"} for n in range(1, 6)]
    if first_recording.exists():
        shutil.copytree(first_recording, project.store.parent)
    else:
        replay.record("team:solve", tasks, jobs=2)
        shutil.copytree(project.store.parent, first_recording)
    return project


class Server(browsing.Server):
    def request(self, path, body=None, *, token=True, **headers):
        """The status, headers and text of an answer."""
        address = self.origin + path + (f"{'&' if '?' in path else '?'}token={self.token}" if token else "")
        request = urllib.request.Request(address, None if body is None else json.dumps(body).encode(), headers)
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.headers, answer.read().decode()

    def json(self, path, body=None, status=200):
        found, _, text = self.request(path, body, Accept="application/json")
        assert found == status, text
        return json.loads(text)


@pytest.fixture
def serve(project):
    _needs(importlib.util.find_spec("starlette") and importlib.util.find_spec("uvicorn"), "the `web` extra")
    with ExitStack() as stack:

        def start(*arguments, afresh=False, **options):
            """`afresh` is for a test of how the server starts or stops."""
            if not afresh and project.launcher.suits(os.environ):
                options["start"] = partial(start_command, project.launcher.line)
            return stack.enter_context(Server("--author", "tester", *arguments, **options))

        yield start


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, asyncio.run fails in this thread."""
    _needs(importlib.util.find_spec("playwright"), "Playwright")
    _needs(browsing.find_chromium(), "Chromium, on PATH or in REPLAY_CHROMIUM")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(browsing, "_QUIET", f"{browsing._QUIET} --disable-features={','.join(FEATURES_OFF)}")
        with browsing.chromium() as opened:
            yield opened


class Tabs:
    """Opens tabs of one browser, and keeps every complaint of their consoles and every address they ask for."""

    def __init__(self, context):
        self.context, self.complaints, self.addresses = context, [], []
        context.set_default_timeout(60_000)
        context.on("console", lambda said: said.type in ("error", "warning") and self.complaints.append(said.text))
        context.on("weberror", lambda thrown: self.complaints.append(str(thrown.error)))
        context.on("request", lambda request: self.addresses.append(request.url))

    def open(self, server, path="/"):
        page = self.context.new_page()
        page.goto(f"{server.origin}{path}{'&' if '?' in path else '?'}token={server.token}")
        return page

    def excuse(self, text):
        """Chromium logs each refused request. A test that means to cause one says so."""
        assert any(text in each for each in self.complaints), self.complaints
        self.complaints = [each for each in self.complaints if text not in each]

    @staticmethod
    def at_run(page, run):
        page.wait_for_selector(f'#reader[data-run="{run}"][data-ready]')

    @staticmethod
    def press(page, *keys):
        for key in keys:
            page.keyboard.press(key)


@pytest.fixture
def tabs(browser, serve):
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    yield (opened := Tabs(context))
    complaints = list(opened.complaints)
    context.close()
    assert complaints == []
    assert [each for each in opened.addresses if not each.startswith(("http://127.0.0.1:", "file:"))] == []


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect
