"""How commands fare with heavy imports, large stores, long runs and many jobs.

python -m benchmarks.scale
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from msgspec.structs import replace

import replay
from benchmarks.timing import Targets, command, in_turns, seconds
from replay_store.store import Store

REPLAY = [sys.executable, "-m", "replay_cli"]

SYSTEMS = """
import time
import replay

@replay.model
def ask(prompt, wait=0):
    time.sleep(wait)
    return f"an answer to question number {prompt}"

@replay.agent
def worker(n, last):
    return ask(n)

def long(steps):
    last = None
    for n in range(steps // 2):
        last = worker(n, last)

@replay.agent
def planner(n):
    return "bad"

def oracle(n):
    return "good"

@replay.system(check=lambda task, output: "good" in output, deterministic=True)
def waiting(n):
    return ask(planner(n), 1.0)
"""


def tasks(inputs):
    return [{"input": each} for each in inputs]


def starting(targets):
    Path("heavy.py").write_text("import openai\nfrom openai import OpenAI\ndef solve(n): pass")
    few, many, fresh = in_turns(
        [
            lambda: replay.record("heavy:solve", tasks(range(3)), store="heavy.db"),
            lambda: replay.record("heavy:solve", tasks(range(43)), store="heavy.db"),
            command(sys.executable, "-c", "import heavy"),
        ],
        3,
    )
    each = (many - few) / 40
    targets.at_least(
        "A new interpreter that imports openai, in whole runs of ours", fresh / each, 10, f"{each * 1000:.0f} ms a run"
    )


def fill(path):
    """Adds a million steps: 1,000 recorded runs and 9,000 trials, of 100 steps each."""
    with Store(path, "write") as store, store.transaction():
        run, steps = store.run(1), store.steps(1)
        for made in range(10_000):
            kind = {} if made < 1000 else {"purpose": "trial", "parent": 1}
            number = store.append(replace(run, id=0, **kind))
            store.append(replace(run.end, run=number))
            for step in range(1, 101):
                like = steps[step % len(steps)]
                store.append(replace(like, run=number, step=step, event=2 * step - 1, parent=None))
                store.append(replace(like.end, run=number, step=step, event=2 * step))


def peak_memory(arguments):
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        return os.wait4(process.pid, 0)[2].ru_maxrss


def large_store(targets):
    replay.demo("demo")
    with chdir("demo"):
        for run in replay.runs(failed=True).runs:
            replay.annotate(run.id, step=2, mode=run.family)
        shutil.copy("recordings/replay.db", "recordings/large.db")
        fill("recordings/large.db")
        for words in ("runs", "show --run 41", "clusters", "swap --run 41 --agent planner --with oracle.json"):
            lines = [[*REPLAY, *words.split(), "--store", f"recordings/{name}.db"] for name in ("large", "replay")]
            large, small = in_turns([command(*line) for line in lines], 7)
            # Through a fresh process: a child's peak starts from that of the one it was forked from.
            measure = "import sys; from benchmarks.scale import peak_memory; print(peak_memory(sys.argv[1:]))"
            environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
            peaks = [int(command(sys.executable, "-c", measure, *line, env=environment)().stdout) for line in lines]
            work = f"`{words.split()[0]}` with a million steps, in its time on the demo"
            targets.at_most(work, large / small, 2, f"memory {peaks[0] / peaks[1]:.2f} times")


def long_runs(targets):
    def works(steps):
        store = f"long-{steps}.db"
        return {
            "record": lambda: replay.record("systems:long", tasks([steps, steps]), store=store),
            "verify": lambda: replay.verify(1, store=store),
            "graph": lambda: replay.graph(1, store=store),
            "diff": lambda: replay.diff(1, 2, store=store),
        }

    long, short = works(10_000), works(1000)
    for name in long:
        took = in_turns([long[name], short[name]], 3 if name == "record" else 7)
        targets.at_most(f"`{name}` on 10,000 steps, in its time on 1,000", took[0] / took[1], 12, f"{took[0]:.1f} s")


def many_jobs(targets):
    replay.record("systems:waiting", tasks(range(48)), jobs=16, store="jobs.db")
    swapping = {"runs": "failed", "agent": "planner", "oracle": "systems:oracle", "store": "jobs.db"}
    one, sixteen = (seconds(partial(replay.batch, jobs=jobs, **swapping)) for jobs in (1, 16))
    targets.at_least("`--jobs 1` in `--jobs 16`, for a `batch` of 48 runs whose model takes 1 s", one / sixteen, 10)


def main(*chosen):
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("systems.py").write_text(SYSTEMS)
        for part in (starting, large_store, long_runs, many_jobs):
            if not chosen or part.__name__ in chosen:
                part(targets)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
