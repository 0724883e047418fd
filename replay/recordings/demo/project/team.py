"""A team that answers questions about shop.db.

The agents are rule-based: they stand in for language models, and need no key. Like real agents, several
have bugs. oracles.py has a correct version of each.
"""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import replay

HERE = Path(__file__).parent
REGIONS = ["North", "South", "East", "West"]
PRODUCTS = ["chair", "desk", "lamp", "shelf"]
GLOSSARY = {"seating": "chair", "lighting": "lamp", "storage": "shelf"}


@dataclass
class Part:
    """One figure to look up."""

    measure: str  # revenue or units
    year: int
    quarter: int | None
    regions: list[str]
    products: list[str]
    per: str | None  # region or product, for one figure each


@dataclass
class Plan:
    goal: str  # total, change, highest, lowest or fastest
    parts: list[Part]


shop = replay.Sqlite(HERE / "shop.db")


@replay.tool(effect="read", uses=shop)
def query(sql: str) -> list[tuple[str, int]]:
    with closing(sqlite3.connect(shop.path)) as database:
        return database.execute(sql).fetchall()


@replay.tool(effect="write", uses=shop)
def file_answer(question: str, answer: str) -> int:
    """Each run writes to its own copy of shop.db."""
    with closing(sqlite3.connect(shop.path)) as database, database:
        return database.execute("INSERT INTO answers VALUES (NULL, ?, ?)", (question, answer)).lastrowid


@replay.tool(effect="irreversible", stand_in=lambda message: None)
def notify(message: str) -> None:
    """Stands for an e-mail. Recording sends it; a replay never does."""
    with open(HERE / "outbox.txt", "a", encoding="utf-8") as outbox:
        outbox.write(message + "\n")


@replay.tool(effect="read", off={})
def glossary(terms: list[str]) -> dict[str, str]:
    return {term: GLOSSARY[term] for term in terms if term in GLOSSARY}


@replay.agent(role="worker", off=[])
def scout(question: str) -> list[str]:
    """Spots terms that the database does not know."""
    return [term for term in re.findall(r"units of (\w+)", question) if term not in PRODUCTS]


@replay.agent(role="supervisor")
def planner(question: str, meanings: dict[str, str]) -> Plan:
    """Decides which figures answer the question."""
    words = [meanings.get(word, word) for word in re.findall(r"\w+", question)]
    if words[0] == "Which":
        goal = "fastest" if "fastest" in words else "lowest" if "lowest" in words else "highest"
    else:
        goal = "change" if "change" in words else "total"
    parts = [
        Part(
            measure="units" if "units" in words else "revenue",
            year=int(year),
            quarter=next((int(word[1]) for word in words if re.fullmatch(r"Q\d", word)), None),
            regions=[region for region in REGIONS if region in words] or REGIONS,
            products=[product for product in PRODUCTS if product in words] or PRODUCTS,
            per=words[1] if words[0] == "Which" else None,
        )
        for year in re.findall(r"20\d\d", question)
    ]
    return Plan(goal, parts)


def sql_for(part: Part, first_day: str, last_day: str) -> str:
    def among(names: list[str]) -> str:
        return ", ".join(f"'{name}'" for name in names)

    return (
        f"SELECT {part.per or repr('all')}, sum({part.measure}) FROM orders "
        f"WHERE region IN ({among(part.regions)}) AND product IN ({among(part.products)}) "
        f"AND day BETWEEN '{first_day}' AND '{last_day}' GROUP BY 1"
    )


@replay.agent(role="worker")
def researcher(part: Part) -> dict[str, int]:
    """Looks one figure up."""
    first_day, last_day = f"{part.year}-01-01", f"{part.year}-12-31"
    if part.quarter:
        first_day, last_day = (f"{part.year}-{3 * part.quarter - back:02}" for back in (2, 0))
    return dict(query(sql_for(part, first_day, last_day)))


@replay.agent(role="worker")
def analyst(goal: str, findings: list[dict[str, int]]) -> int | str:
    """Works the answer out from the figures."""
    first, last = findings[0], findings[-1]
    if goal == "total":
        return last["all"]
    if goal == "change":
        return last["all"] - first["all"]
    if goal == "fastest":
        return max(last, key=lambda name: last[name] - first[name])
    return (min if goal == "lowest" else max)(last, key=last.get)


@replay.agent(role="worker")
def writer(result: int | str) -> str:
    """Puts the answer into words."""
    if isinstance(result, int) and result >= 20_000:
        return f"The answer is about {round(result, -3)}."
    return f"The answer is {result}."


@replay.agent(role="critic", off=replay.passthrough)
def proofreader(draft: str, result: int | str) -> str:
    """Allows no rounding."""
    return f"The answer is {result}." if "about" in draft else draft


@replay.agent(role="critic", off=replay.passthrough)
def critic(draft: str, result: int | str) -> str:
    """Holds the draft to the result, and to common sense: sales cannot be negative."""
    if isinstance(result, int) and (result < 0 or "about" in draft):
        return f"The answer is {abs(result)}."
    return draft


def check(task: replay.Task, output: str) -> bool:
    return output == f"The answer is {task.expected}."


@replay.system(check=check, deterministic=True)
def solve(question: str) -> str:
    terms = scout(question)
    plan = planner(question, glossary(terms) if terms else {})
    result = analyst(plan.goal, [researcher(part) for part in plan.parts])
    answer = critic(proofreader(writer(result), result), result)
    notify(f"Answer {file_answer(question, answer)} is ready. {answer}")
    return answer
