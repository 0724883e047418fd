import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


def commands(script):
    """The words of each command, as the shell expands them."""
    echoes = "".join(f"{name}() {{ printf '%s\\t' {name} \"$@\"; echo; }}\n" for name in ("replay", "cd"))
    done = subprocess.run(["sh", "-ec", echoes + script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line.split("\t")[:-1] for line in done.stdout.splitlines()]


def apply(diff, file):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def test_the_walkthrough_prints_what_it_says(project, monkeypatch):
    monkeypatch.setenv("REPLAY_AUTHOR", "tester")
    printed, quoted = "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "sh":
            printed = ""
            for name, *arguments in commands(block):
                if name == "cd":
                    monkeypatch.chdir(*arguments)
                else:
                    printed += project.cli(*arguments).stdout
        elif language == "diff":
            apply(block, Path("team.py"))
        else:
            assert set(block.splitlines()) <= set(printed.splitlines()), printed
            quoted += 1
    assert quoted == 6
