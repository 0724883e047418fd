import os
import shutil
import subprocess
import sys

from tests.capture.http.test_model_calls import BARE


def pytest_in(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "replay.testing.plugin", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False).stdout


def test_a_committed_recording_is_a_test_that_fails_readably(project, server, tmp_path_factory):
    project.record(BARE + 'def solve(q):\n    ask("Log it")\n    return ask("Be brief")')
    project.write(
        "tests/test_team.py",
        """
        import sys

        def test_the_plugin_has_loaded_nothing():
            assert "replay.engine.session" not in sys.modules

        def test_recorded(replays):
            assert replays("recordings/replay.db", run=1)[0].output == "hello"
        """,
    )
    clone = tmp_path_factory.mktemp("elsewhere") / "clone"
    shutil.copytree(project.path, clone, ignore=shutil.ignore_patterns("*-wal", "*-shm", "*.lock"))
    (project.path / "team.py").unlink()
    assert "2 passed" in pytest_in(clone)

    code = (clone / "team.py").read_text()
    (clone / "team.py").write_text(code.replace("Be brief", "Be thorough"))
    report = pytest_in(clone)
    assert "1 failed, 1 passed" in report and "regressions.py" not in report
    assert 'at messages.0.content\n  recorded: "Be brief"\n  replayed: "Be thorough"' in report

    (clone / "team.py").write_text(code.replace('ask("Log it")', "pass"))
    assert "never made 1 recorded call" in pytest_in(clone)
    assert len(server.seen) == 2
