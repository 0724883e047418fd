"""`blame` on a team of four agents that call a real model, one of which has a fault in its prompt.

    SIZE=360M examples/local_model/with-model python -m benchmarks.local_blame [FAILED_RUNS]

Each agent reads one sentence, and passes on the item that it names. The faulty prompt asks for the colour instead.
The model also slips by itself, so a step is at fault if it is the planted one, or if its reply broke the rule.
"""

import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import openai

import replay
from benchmarks.blame_scores import MOST_WRONG, at_most, finish, print_heading, print_line
from replay_store.store import Store

MODULE = "benchmarks.local_blame"
CONTAINERS = {"receiver": "box", "sorter": "bag", "packer": "crate", "courier": "van"}
ITEMS = ["lemon", "hammer", "candle", "pillow", "violin", "carrot", "ladder", "mirror", "wallet", "kettle", "rope"]
COLOURS = ["red", "blue", "green", "black", "white", "yellow"]
EXAMPLES = [
    ("The brown basket holds the spoon.", "item", "spoon"),
    ("The pink jar holds the clock.", "colour", "pink"),
    ("The grey drawer holds the book.", "item", "book"),
    ("The purple tin holds the key.", "colour", "purple"),
    ("The orange sack holds the coin.", "item", "coin"),
]
"""Every prompt starts with these, so that the server reads them only once."""


def sentence(name, colour, item):
    return f"The {colour} {CONTAINERS[name]} holds the {item}."


def question(brief, wanted):
    asking = "What colour is it?" if wanted == "colour" else "What does it hold?"
    return {"role": "user", "content": f"{brief} {asking}"}


def last_word(text):
    return (re.findall(r"[a-z]+", text.lower()) or ["nothing"])[-1]


@replay.agent(name=lambda name, brief, wanted: name)
def member(name, brief, wanted):
    messages = [{"role": "system", "content": "Reply in one word."}]
    for text, asked, answer in EXAMPLES:
        messages += [question(text, asked), {"role": "assistant", "content": answer}]
    reply = openai.OpenAI(timeout=3600).chat.completions.create(
        model=os.environ["MODEL"],
        messages=[*messages, question(brief, wanted)],
        max_tokens=4,
        temperature=0.3,
    )
    return reply.choices[0].message.content


@replay.system(check=lambda task, output: output == task.expected)
def deliver(item, colours, faulty):
    for name, colour in zip(CONTAINERS, colours, strict=True):
        item = last_word(member(name, sentence(name, colour, item), "colour" if name == faulty else "item"))
    return item


@replay.model
def expert(brief):
    return last_word(brief)


def correct(name, brief, wanted):
    return expert(brief)


receiver = sorter = packer = courier = correct


def tasks(dice, faulty):
    for name in faulty:
        item, colours = dice.choice(ITEMS), dice.sample(COLOURS, len(CONTAINERS))
        yield replay.Task({"item": item, "colours": colours, "faulty": name}, expected=item)


def failed_runs(dice, wanted, store):
    """The agent that is faulty in each, by run."""
    failed, names = {}, list(CONTAINERS)
    for _ in range(5):
        if faulty := [names[at % len(names)] for at in range(len(failed), wanted)]:
            runs = replay.record(f"{MODULE}:deliver", list(tasks(dice, faulty)), store=store).runs
            failed |= {run.id: name for run, name in zip(runs, faulty, strict=True) if run.passed is False}
    if len(failed) < wanted:
        sys.exit(f"Only {len(failed)} runs failed.")
    return failed


def broke_the_rule(path, run):
    with Store(path, "read") as store:
        steps = [step for step in store.steps(run) if step.kind == "agent"]
        said = {step.name: last_word(store.plain(step.end.output) or "") for step in steps}
        return [step.name for step in steps if said[step.name] != last_word(store.plain(step.input)["brief"])]


def grade(found, at_fault):
    if found.verdict == "found":
        return "right" if all(culprit.agent in at_fault for culprit in found.cause) else "wrong"
    return "tentative" if found.verdict == "tentative" else "unsettled"


def main(wanted="12"):
    dice, wanted = Random(1), int(wanted)
    with tempfile.TemporaryDirectory() as folder:
        sound = replay.record(f"{MODULE}:deliver", list(tasks(dice, [None] * wanted)), store=Path(folder, "sound.db"))
        print(f"With no fault, {sum(bool(run.passed) for run in sound.runs)} of {wanted} runs pass.\n", flush=True)
        store = Path(folder, "replay.db")
        failed = failed_runs(dice, wanted, store)
        result = replay.blame(list(failed), oracle=MODULE, store=store)
        print_heading("Planted in", "Broke the rule", "Verdict", "Named", "Which is", "Replays")
        grades = Counter()
        for found in result.results:
            planted, broke = failed[found.run], broke_the_rule(store, found.run)
            grades[which := grade(found, {planted, *broke})] += 1
            named = ", ".join(culprit.agent for culprit in found.cause)
            print_line(f"run {found.run}", planted, ", ".join(broke), found.verdict, named, which, found.replays)
    print("\n" + ", ".join(f"{grades[each]} {each}" for each in ("right", "wrong", "tentative", "unsettled")) + ".")
    print(
        f"{result.cost.model_calls} model calls, of which {result.cost.side_calls.get('oracle', 0)} are the oracle's."
    )
    return at_most("Found and wrong", grades["wrong"] / len(failed), MOST_WRONG)


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
