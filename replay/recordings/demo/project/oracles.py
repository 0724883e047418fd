"""What each agent should have replied, for `replay swap --oracle oracles`.

An oracle has its agent's name and gets its agent's brief, nothing more. It never sees the expected answer.
"""

import re

import team
from team import Part, Plan


def scout(question: str) -> list[str]:
    return team.scout(question)


def planner(question: str, meanings: dict[str, str]) -> Plan:
    """The team's planner overlooks "outside", "except" and "fewest"."""
    plan = team.planner(question, meanings)
    if "fewest" in question:
        plan.goal = "lowest"
    if re.search(r"\b(outside|except)\b", question):
        for part in plan.parts:
            part.regions = [region for region in team.REGIONS if region not in part.regions]
    return plan


def researcher(part: Part) -> dict[str, int]:
    """The team's researcher ends a quarter where its last month begins."""
    first, last = (3 * part.quarter - 2, 3 * part.quarter) if part.quarter else (1, 12)
    return dict(team.query(team.sql_for(part, f"{part.year}-{first:02}-01", f"{part.year}-{last:02}-31")))


def analyst(goal: str, findings: list[dict[str, int]]) -> int | str:
    """The team's analyst takes the largest gain for the fastest growth."""
    first, last = findings[0], findings[-1]
    if goal == "fastest":
        return max(last, key=lambda name: last[name] / first[name])
    return team.analyst(goal, findings)


def writer(result: int | str) -> str:
    """The team's writer rounds large figures."""
    return f"The answer is {result}."


def proofreader(draft: str, result: int | str) -> str:
    return team.proofreader(draft, result)


def critic(draft: str, result: int | str) -> str:
    """The team's critic forgets that a change in sales can be negative."""
    return f"The answer is {result}."
