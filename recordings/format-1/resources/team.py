"""Writes to each kind of resource, before the planner and after it. As a script, it creates the real ones.

The answer needs both the state that the run began with and the writes that a replay reuses.
"""

import sqlite3
from contextlib import closing

import replay


class Counter(replay.Resource):
    count = 0

    def save(self):
        return {"count": str(self.count).encode()}

    def restore(self, parts, folder):
        self.count = int(parts["count"])


shop = replay.Sqlite("shop.db")
papers = replay.Directory("papers")
notes = replay.Memory({"done": []}, name="notes")
visits = Counter()


@replay.tool(effect="write", uses=[shop, papers, notes, visits])
def close_the_books():
    with closing(sqlite3.connect(shop.path)) as db, db:
        db.execute("INSERT INTO sales VALUES (2024, 40)")
    (papers.path / "drafts" / "old.txt").unlink()
    (papers.path / "opening.txt").write_text("We sold")
    notes.value["done"].append("books")
    visits.count += 1
    return papers.path / "opening.txt"


@replay.agent
def planner(question):
    return "Use the year 2023."


@replay.tool(effect="read", uses=shop)
def lookup(year):
    with closing(sqlite3.connect(shop.path)) as db:
        return db.execute("SELECT sum(units) FROM sales WHERE year = ?", [year]).fetchone()[0]


@replay.tool(effect="write", uses=[papers, notes, visits])
def write_up(opening, units):
    (papers.path / "report.txt").write_text(f"{opening.read_text()} {units} {(papers.path / 'unit').read_text()}.")
    notes.value["done"].append("report")
    visits.count += 1


def check(task, output):
    return (
        (papers.path / "report.txt").read_text() == f"We sold {task.expected} units."
        and not any((papers.path / "drafts").iterdir())
        and (notes.value, visits.count) == ({"done": ["books", "report"]}, 2)
    )


@replay.system(check=check, deterministic=True)
def solve(question):
    opening = close_the_books()
    write_up(opening, lookup(int(planner(question)[-5:-1])))
    return (papers.path / "report.txt").read_text()


if __name__ == "__main__":
    with closing(sqlite3.connect(shop.path)) as db, db:
        db.execute("CREATE TABLE sales (year, units)")
        db.execute("INSERT INTO sales VALUES (2023, 215), (2024, 200)")
    (papers.path / "drafts").mkdir(parents=True)
    (papers.path / "drafts" / "old.txt").write_text("Out of date")
    (papers.path / "unit.txt").write_text("units")
    (papers.path / "unit").symlink_to("unit.txt")
