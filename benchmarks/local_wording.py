"""On a real model at temperature 0: how often a plan that is only laid out anew is called `fixes`.

    examples/local_model/with-model python -m benchmarks.local_wording GSM8K.jsonl CACHE_FOLDER [FAILED_RUNS]

The planner gives the data set's own plan, so it is never at fault. The solver's replies are kept in the folder, by
prompt, so that the benchmark can be stopped and started. The row "sent again" shows that this changes nothing.
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path
from random import Random

import openai

import replay
from examples.word_problems.prepare import plan_for, value_of
from examples.word_problems.team import check
from replay.values import rewording

KINDS = {"layout": rewording.laid_out, "opening": rewording.opened, "closing": rewording.closed, "all": rewording.vary}


def complete(prompt, draw=""):
    file = Path(os.environ["WORDING_CACHE"], hashlib.sha256((prompt + draw).encode()).hexdigest())
    if not file.exists():
        reply = openai.OpenAI(timeout=3600).chat.completions.create(
            model=os.environ["MODEL"], messages=[{"role": "user", "content": prompt}], max_tokens=120, temperature=0
        )
        file.write_text(reply.choices[0].message.content)
    return file.read_text()


def prompt_for(problem, plan):
    return f'{problem}\n\nPlan:\n{plan}\n\nCarry out the plan briefly. End with "The answer is" and a number.'


@replay.agent
def planner(plan):
    return plan


@replay.model
def solver(problem, plan):
    return complete(prompt_for(problem, plan))


@replay.system(check=check)
def solve(problem, plan):
    return solver(problem, planner(plan))


def tasks_in(source):
    """Those with two steps, shortest first."""
    problems = [json.loads(line) for line in Path(source).read_text(encoding="utf-8").splitlines()]
    for problem in sorted(problems, key=lambda each: len(each["question"] + each["answer"])):
        steps, answer = problem["answer"].split("\n#### ")
        if steps.count("\n") == 1:
            given = {"problem": problem["question"], "plan": plan_for(problem["question"], steps, answer)}
            yield replay.Task(given, expected=value_of(answer))


def failures(source, wanted):
    failed = []
    for tried, task in enumerate(tasks_in(source), 1):
        if not check(task, complete(prompt_for(**task.input))):
            failed.append(task)
        if len(failed) == wanted:
            print(f"{wanted} of the first {tried} problems fail.\n", flush=True)
            return failed
    sys.exit(f"Only {len(failed)} problems fail.")


def kinds(failed):
    print("| The plan is | The solver's reply changed | The run passed |\n|---|---|---|")
    for name, change in ({"sent again": lambda plan, _: plan} | KINDS).items():
        changed = passed = 0
        for at, task in enumerate(failed):
            plan = change(task.input["plan"], Random(at))
            reply = complete(prompt_for(task.input["problem"], plan), "again" * (name == "sent again"))
            changed += reply != complete(prompt_for(**task.input))
            passed += check(task, reply)
        print(f"| {name} | {changed} of {len(failed)} | {passed} |", flush=True)


def swaps(failed, store):
    runs = replay.record("benchmarks.local_wording:solve", failed, store=store).runs
    print("\n| Run | Word for word | With the challenge | Reworded: pass with, without |\n|---|---|---|---|")
    for at, (run, task) in enumerate(zip(runs, failed, strict=True)):
        plan = rewording.laid_out(task.input["plan"], Random(at))
        exact, full = (replay.swap(run.id, "planner", plan, exact_wording=each, store=store) for each in (True, False))
        counts = full.reworded and "{1}, {2} of {0}".format(*full.reworded)
        verdict = f"`{full.verdict}`" + ", brittle" * (full.brittle is not None)
        print(f"| {run.id} | `{exact.verdict}` | {verdict} | {counts or ''} |", flush=True)


def main(source, cache, wanted="12"):
    Path(cache).mkdir(exist_ok=True)
    os.environ["WORDING_CACHE"] = os.path.abspath(cache)
    failed = failures(source, int(wanted))
    kinds(failed)
    with tempfile.TemporaryDirectory() as folder:
        swaps(failed, Path(folder, "replay.db"))


if __name__ == "__main__":
    main(*sys.argv[1:])
