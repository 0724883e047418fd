"""The demo's made-up shop, and questions about it. Their answers come from SQL, not from the team."""

import datetime
import json
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

REGIONS = ["North", "South", "East", "West"]
PRICES = {"chair": 85, "desk": 240, "lamp": 35, "shelf": 120}
JARGON = {"seating": "chair", "lighting": "lamp", "storage": "shelf"}

_ORDERS = {2023: [150, 40, 110, 90], 2024: [195, 70, 80, 60]}
"""For each region. The North grows by the most, and the South the fastest."""


def _database() -> sqlite3.Connection:
    dice = random.Random(7)
    orders = [
        (
            str(datetime.date(year, 1, 1) + datetime.timedelta(int(dice.random() * 365))),
            region,
            product,
            units,
            units * PRICES[product],
        )
        for year, counts in _ORDERS.items()
        for region, count in zip(REGIONS, counts, strict=True)
        for product, units in ((list(PRICES)[int(dice.random() * 4)], 1 + int(dice.random() * 5)) for _ in range(count))
    ]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE orders (day TEXT, region TEXT, product TEXT, units INTEGER, revenue INTEGER)")
    database.execute("CREATE TABLE answers (id INTEGER PRIMARY KEY, question TEXT, answer TEXT)")
    database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", sorted(orders))
    database.commit()
    return database


def save(path: Path) -> None:
    with closing(_database()) as database, closing(sqlite3.connect(path)) as file:
        database.backup(file)


def _total(column: str, year: int, where: str) -> str:
    return f"SELECT sum({column}) FROM orders WHERE day LIKE '{year}%' AND {where}"


def _first(of: str, order: str) -> str:
    return f"SELECT {of} FROM orders GROUP BY {of} ORDER BY {order} LIMIT 1"


def _questions() -> Iterator[tuple[str, str, str]]:
    """Each with its family, and the SQL that answers it."""
    in_2023, in_2024 = (f"sum(revenue * (day LIKE '{year}%'))" for year in (2023, 2024))
    for at, (region, product) in enumerate(zip(REGIONS, PRICES, strict=True)):
        here, year = f"region = '{region}'", 2024 - at % 2
        for each in (2023, 2024):
            yield "total", f"What was the revenue in the {region} in {each}?", _total("revenue", each, here)
            yield (
                "units",
                f"How many units of {product} sold in {each}?",
                _total("units", each, f"product = '{product}'"),
            )
        yield (
            "product",
            f"What was the {product} revenue in the {region} in {year}?",
            _total("revenue", year, f"{here} AND product = '{product}'"),
        )
        months = f"(CAST(substr(day, 6, 2) AS INTEGER) + 2) / 3 = {at + 1}"
        yield "quarter", f"What was the revenue in Q{at + 1} of {year}?", _total("revenue", year, months)
        yield (
            "change",
            f"By how much did revenue in the {region} change from 2023 to 2024?",
            f"SELECT {in_2024} - {in_2023} FROM orders WHERE {here}",
        )
        for word, each in (("outside", 2024), ("except", 2023)):
            yield (
                "exclusion",
                f"What was the revenue {'everywhere ' * (word == 'except')}{word} the {region} in {each}?",
                _total("revenue", each, f"NOT {here}"),
            )
    for year in (2023, 2024):
        for term, product in JARGON.items():
            yield (
                "jargon",
                f"How many units of {term} sold in {year}?",
                _total("units", year, f"product = '{product}'"),
            )
        for of in ("region", "product"):
            revenue, units = (f"sum({column} * (day LIKE '{year}%'))" for column in ("revenue", "units"))
            yield "ranking", f"Which {of} had the highest revenue in {year}?", _first(of, f"{revenue} DESC")
            yield "ranking", f"Which {of} had the lowest revenue in {year}?", _first(of, revenue)
            yield "ranking", f"Which {of} sold the most units in {year}?", _first(of, f"{units} DESC")
            yield "ranking", f"Which {of} sold the fewest units in {year}?", _first(of, units)
    for of in ("region", "product"):
        yield (
            "growth",
            f"Which {of} grew fastest from 2023 to 2024?",
            _first(of, f"1.0 * {in_2024} / {in_2023} DESC"),
        )


def tasks() -> list[dict[str, Any]]:
    questions = list(_questions())
    dice = random.Random(3)
    questions.sort(key=lambda _: dice.random())
    # oracle.json is the right plan for this question, and the docs call its run 41.
    featured = next(each for each in questions if each[1] == "What was the revenue outside the North in 2024?")
    questions.remove(featured)
    questions.insert(40, featured)
    with closing(_database()) as database:
        return [
            {
                "id": f"q{number:02}",
                "input": question,
                "expected": str(database.execute(sql).fetchone()[0]),
                "family": family,
            }
            for number, (family, question, sql) in enumerate(questions, 1)
        ]


def tasks_text() -> str:
    return "".join(json.dumps(task) + "\n" for task in tasks())
