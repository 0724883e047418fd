import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.capture.resources import rows as counting
from replay.engine.world.states import Scan, States
from replay.workers.state_transfer import copy_world
from replay_store.records import Note
from replay_store.store import Store

# Three ways to keep a list of rows, each with `add` and `rows`.
KINDS = {
    "sqlite": """
    import sqlite3
    shop = replay.Sqlite("shop.db")

    def add(row):
        with sqlite3.connect(shop.path) as db:
            db.execute("INSERT INTO items VALUES (?)", [row])
        db.close()

    def rows():
        return [row for row, in sqlite3.connect(shop.path).execute("SELECT * FROM items")]
    """,
    "open connection": """
    import sqlite3
    shop = replay.Sqlite("shop.db")
    db = sqlite3.connect(shop.path, check_same_thread=False, isolation_level=None)
    db.execute("SELECT * FROM items").fetchall()

    def add(row):
        db.execute("INSERT INTO items VALUES (?)", [row])

    def rows():
        return [row for row, in db.execute("SELECT * FROM items")]
    """,
    "directory": """
    shop = replay.Directory("work")

    def add(row):
        (shop.path / f"{len(rows()):02}").write_text(row)

    def rows():
        return [file.read_text() for file in sorted(shop.path.iterdir())]
    """,
    "memory": """
    ITEMS = ["first"]
    shop = replay.Memory({"items": ITEMS})

    def add(row):
        shop.value["items"].append(row)

    def rows():
        return list(ITEMS)
    """,
    "own": """
    class Lines(replay.Resource):
        file = "lines.txt"

        def save(self):
            return {"lines": open(self.file, "rb").read()}

        def restore(self, parts, folder):
            self.file = folder / "lines.txt"
            self.file.write_bytes(parts["lines"])

    shop = Lines()

    def add(row):
        with open(shop.file, "a") as file:
            file.write(row + "\\n")

    def rows():
        return open(shop.file).read().splitlines()
    """,
}
KINDS["open connection in WAL mode"] = KINDS["open connection"].replace(
    'SELECT * FROM items").fetchall', 'PRAGMA journal_mode = WAL").fetchall'
)

CLERK = """
    @replay.tool(effect="write", uses=shop)
    def put(row):
        note(f"put {row}")
        add(stamped := f"{row} {uuid.uuid4().hex}")
        return stamped

    @replay.tool(effect="read")
    def count(word):
        note("count")
        return sum(row.startswith(word) for row in rows())

    @replay.agent
    def planner(question):
        return "wrong"

    def graded(task, output):
        return rows()[:2] == ["first", output[0]] and rows()[2].startswith("right") and output[1] == 1

    @replay.system(check=graded)
    def solve(question):
        ticket = put("ticket")
        put(planner(question))
        return ticket, count("right")
"""


def furnish(project, mode="DELETE"):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE items (row); INSERT INTO items VALUES ('first')")
    project.write("work/00", "first")
    project.write("lines.txt", "first\n")


def real_things():
    return {
        str(file): file.read_bytes() for file in [*Path().glob("shop.db*"), *Path("work").iterdir(), Path("lines.txt")]
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_swap_sees_the_world_as_it_was_and_the_real_one_is_untouched(project, kind):
    furnish(project)
    before = real_things()
    project.record(KINDS[kind] + CLERK)
    assert (project.recorded.warnings, real_things()) == ([], before)

    # The real things move on, and the store is copied elsewhere.
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript("UPDATE items SET row = 'later'")
    project.write("work/00", "later")
    project.write("lines.txt", "later\n")
    project.edit('["first"]\n', '["later"]\n') if kind == "memory" else None
    before, store = real_things(), shutil.copy(project.store, "copied.db")

    result = replay.swap(1, "planner", "right", store=store)
    assert (result.verdict, real_things()) == ("fixes", before)
    assert set(project.notes()) == {"put right", "put wrong", "count"}
    assert replay.verify(result.trials[0].run, store=store).reproduced


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("sqlite", "shop.db: items, 1 row added"),
        ("directory", "work: 01 added"),
        ("memory", "memory: items changed"),
        ("own", "Lines: lines changed"),
    ],
)
def test_show_and_diff_say_what_a_step_changed(project, kind, text):
    furnish(project)
    project.record(KINDS[kind] + CLERK)
    assert text in project.cli("show", "--run", 1).stdout
    assert f"put in run 2: {text}" in project.cli("diff", replay.resume(1, from_step=1).id).stdout


def test_only_an_applications_recording_writes_to_the_real_thing_and_it_replays(project):
    furnish(project, "WAL")
    project.team(KINDS["sqlite"] + CLERK)
    subprocess.run(
        [sys.executable, "-c", "import replay, team\nwith replay.recording(): team.solve(1), team.solve(2)"], check=True
    )
    with closing(sqlite3.connect("shop.db")) as db:
        assert db.execute("SELECT count(*) FROM items").fetchone() == (5,)
    assert replay.verify().reproduced
    assert replay.swap(1, "planner", "right").verdict == "fixes"


@pytest.mark.parametrize("kind", ["sqlite", "memory"])
def test_parallel_and_nested_writes_take_turns_and_replay_in_their_order(project, kind):
    furnish(project)
    run = project.record(
        KINDS[kind]
        + """
    @replay.tool(effect="write", uses=shop)
    def put(row):
        note(row)
        seen = len(rows())
        time.sleep(0.02)
        add(row)
        return seen

    @replay.tool(effect="write", uses=shop)
    def put_both(row):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(put, [row + "1", row + "2"]))

    @replay.tool(effect="read")
    def helper(row):
        return [put(row + "1"), put(row + "2")]

    def dawdle(job):
        time.sleep(random.random() / 10)
        return job[0](job[1])

    def solve(question):
        with ThreadPoolExecutor(4) as pool:
            done = list(pool.map(dawdle, [(put_both, "a"), (helper, "b"), (put_both, "c"), (helper, "d")]))
        return sorted(sum(done, [])), rows()
    """
    )
    assert run.output[0] == list(range(1, 9))
    assert (replay.verify([1]).divergence, project.notes(), project.recorded.warnings[1:]) == (None, [], [])


def test_async_tools_take_turns_too(project):
    run = project.record("""
    total = replay.Memory(0)

    @replay.tool(effect="write", uses=total)
    async def add(number):
        before = total.value
        await asyncio.sleep(0.01)
        total.value = before + number

    async def solve(question):
        await asyncio.gather(*map(add, range(5)))
        return total.value
    """)
    assert (run.output, replay.verify(1).reproduced) == (10, True)


def test_memory_can_be_rebound_for_each_task_or_made_from_a_substitute(project):
    project.record(
        """
    db = replay.Memory(None)

    @replay.agent
    def planner(question):
        return 1

    @replay.tool(effect="write", uses=db)
    def double():
        db.value["n"] *= 2

    @replay.agent
    def reader():
        return db.value["n"]

    @replay.system(check=check, deterministic=True)
    def solve(question):
        own = replay.Memory({"n": planner(question)})
        db.value = dict(own.value)
        double()
        return reader()
    """,
        expected=10,
    )
    assert replay.swap(1, "planner", 5).verdict == "fixes"


def test_a_process_that_a_tool_starts_gets_the_private_copy(project):
    furnish(project)
    before = real_things()
    run = project.record(
        KINDS["directory"]
        + """
    import subprocess

    @replay.tool(effect="write", uses=shop)
    def delegate():
        subprocess.run([sys.executable, "-c", "import team; team.add('child')"], check=True)

    def solve(question):
        delegate()
        return rows()
    """
    )
    assert (run.output, real_things()) == (["first", "child"], before)


def test_keep_leaves_a_copy_to_look_at(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.path))
    furnish(project)
    project.record(KINDS["directory"] + CLERK)
    kept = [replay.show(trial.run).kept for trial in replay.swap(1, "planner", "right", keep=True).trials]
    assert Path(kept[0], "work", "02").read_text().startswith("right")
    assert (kept[1:], [str(each) for each in project.path.glob("replay-*")]) == ([None] * 6, kept[:1])


def test_a_runs_world_can_be_carried_to_another_store(project):
    furnish(project)
    project.record(KINDS["sqlite"] + CLERK)
    with Store() as source, Store("other.db", "create") as target:
        copy_world(source, target, 1, 7)
        [state] = [touch.after for touch in source.steps(1)[0].end.closing.world.values()]
        states = States(target, None)
        assert b"ticket" in b"".join(map(states.part, states.manifest(state).values()))
        assert len(target.notes("world", run=7)) == 1


def test_a_secret_in_a_resource_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "first-secret-value")
    furnish(project)
    for kind in ("sqlite", "directory", "memory"):
        project.record(KINDS[kind] + CLERK.replace('"ticket"', 'os.environ["SHOP_KEY"]'))
        assert project.recorded.warnings == []
    with Store() as store:
        assert not any(
            b"first-secret" in store.contents.get(row) for (row,) in store.database.rows("SELECT id FROM contents")
        )


# Databases


def test_commits_that_are_only_in_the_wal_are_seen_and_not_checkpointed(project):
    furnish(project, "WAL")
    insert = "INSERT INTO items VALUES ('wal')"
    dying = f"import sqlite3, os; d = sqlite3.connect('shop.db'); d.executescript({insert!r}); os._exit(0)"
    subprocess.run([sys.executable, "-c", dying], check=True)
    for companions in ("with its index", "without"):
        before = real_things()
        assert len(before["shop.db-wal"]) > 0, companions
        assert project.record(KINDS["sqlite"] + "\n    def solve(question): return rows()").output == ["first", "wal"]
        assert real_things() == before
        Path("shop.db-shm").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("missing", "is missing"),
        ("locked", "End the transaction"),
        ("garbage", "not a database"),
        ("huge", "over the limit"),
    ],
)
def test_a_database_that_cannot_be_read_is_refused_before_any_run(project, fault, problem):
    furnish(project)
    project.team(KINDS["sqlite"] + CLERK)
    with closing(sqlite3.connect("shop.db")) as other:
        {
            "missing": lambda: os.remove("shop.db"),
            "locked": lambda: other.execute("BEGIN EXCLUSIVE"),
            "garbage": lambda: project.write("shop.db", "words " * 100),
            "huge": lambda: os.truncate("shop.db", 2**31),
        }[fault]()
        with pytest.raises(replay.InputError, match=problem):
            project.record()
    assert (project.store.exists(), Path("shop.db").exists()) == (False, fault != "missing")


rows = st.dictionaries(st.integers(-5, 400), st.sampled_from([0, 30, 200, 3000]), max_size=120)


def rows_changed(folder, old, new):
    (folder / "old").write_bytes(old)
    (folder / "new").write_bytes(new)
    return counting.changed(folder / "old", folder / "new")


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("UPDATE t SET v = 'A' WHERE v = 'a'", [("t", 0, 0, 1)]),
        ("ALTER TABLE t ADD w DEFAULT 7", []),
        ("ALTER TABLE t RENAME v TO w", []),
        ("ALTER TABLE t ADD w; UPDATE t SET w = 1 WHERE v = 'b'", [("t", 0, 0, 1)]),
        ("CREATE INDEX i ON t (v)", []),
        ('DROP TABLE t; CREATE TABLE "an ""odd"" name" (v)', [('an "odd" name', 0, 0, 0), ("t", 0, 2, 0)]),
    ],
)
def test_rows_are_counted_across_changes_of_schema(tmp_path, statements, expected):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("CREATE TABLE t (v COLLATE NOCASE); INSERT INTO t VALUES ('a'), ('b')")
        old = db.serialize()
        db.executescript(statements)
        found = rows_changed(tmp_path, old, db.serialize())
    assert [(each.part, each.added, each.removed, each.changed) for each in found] == expected


@given(rows, rows, st.booleans())
def test_the_rows_counted_are_those_that_differ(tmp_path, before, after, with_rowids):
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.executescript(
        f"PRAGMA page_size = 512; CREATE TABLE t (k INTEGER PRIMARY KEY, v) {'' if with_rowids else 'WITHOUT ROWID'}"
    )
    db.executemany("INSERT INTO t VALUES (?, ?)", [(key, "x" * size) for key, size in before.items()])
    old = db.serialize()
    db.executemany("DELETE FROM t WHERE k = ?", [(key,) for key in before.keys() - after.keys()])
    db.executemany("REPLACE INTO t VALUES (?, ?)", [(key, "x" * size) for key, size in after.items() - before.items()])
    found = rows_changed(tmp_path, old, db.serialize())
    changed = sum(before[key] != after[key] for key in before.keys() & after.keys())
    added, removed = len(after.keys() - before.keys()), len(before.keys() - after.keys())
    truth = (added, removed, changed)
    assert [(each.added, each.removed, each.changed) for each in found] == ([truth] if any(truth) else [])


# Directories

LISTING = """
    work = replay.Directory("work", ignore=["skipped"])

    @replay.tool(effect="write", uses=work)
    def rearrange():
        note("rearrange")
        (work.path / "absolute").write_text("through the link")
        (work.path / "empty").rmdir()
        (work.path / "empty").write_text("now a file")
        (work.path / "new" / "empty").mkdir(parents=True)
        (work.path / "run.sh").chmod(0o644)
        (work.path / "00").chmod(0o755)

    def listing():
        def entry(p):
            if p.is_symlink():
                return os.readlink(p)
            return "folder" if p.is_dir() else [p.read_text(), os.access(p, os.X_OK)]

        return {str(p.relative_to(work.path)): entry(p) for p in sorted(work.path.rglob("*"))}

    def solve(question):
        before = listing()
        rearrange()
        return before, listing()
"""


def test_links_empty_folders_and_executable_bits_are_restored(project):
    furnish(project)
    project.write("work/run.sh", "go").chmod(0o755)
    project.write("work/skipped/big", "")
    os.mkdir("work/empty")
    os.symlink(project.path / "work" / "00", "work/absolute")
    before, after = project.record(LISTING).output
    assert before == {"00": ["first", False], "absolute": "00", "empty": "folder", "run.sh": ["go", True]}
    assert (after["00"], after["new/empty"], Path("work/00").read_text()) == (
        ["through the link", True],
        "folder",
        "first",
    )
    shutil.rmtree("work")
    assert (replay.verify(1).divergence, project.notes()) == (None, [])


def test_a_link_that_leads_outside_is_refused(project):
    furnish(project)
    os.symlink("../lines.txt", "work/absolute")
    with pytest.raises(replay.InputError, match="the link absolute leads outside"):
        project.record(LISTING)


@pytest.mark.parametrize(
    "entries", [{"../escaped": "644"}, {"HOME/escaped": "644"}, {"a": "link", "a/escaped": "644"}, {"a": "link"}]
)
def test_a_stored_state_whose_paths_lead_outside_is_refused(project, entries):
    furnish(project)
    project.record(KINDS["directory"] + "\n    def solve(question): (shop.path / 'a' / 'escaped').write_text('')")
    scan = Scan({}, {})
    for name, facts in entries.items():
        scan.add(name.replace("HOME", str(project.path)), os.fsencode(project.path), facts)
    with Store(None, "write") as store:
        state = States(store, lambda write: write() or True).keep(scan, {})
        store.append(
            Note(kind="world", key="work", run=1, body=json.dumps({"at": "start", "state": state}), created_at=0)
        )
    assert "leads outside its folder" in project.cli("verify", "--run", 1, status=2).stderr
    assert list(project.path.rglob("escaped")) == []


def test_a_resource_of_ones_own_is_cleaned_up_after_a_run_that_restored_it(project):
    project.team("""
    class Queue(replay.Resource):
        def save(self):
            return {"jobs": b"one"}

        def restore(self, parts, folder):
            note("restored")

        def clean_up(self):
            note("cleaned")

    queue = Queue()

    def solve(question):
        return question
    """)
    replay.record("team:solve", [{"input": "q"}])
    notes = project.notes()
    assert notes and notes == ["restored", "cleaned"] * (len(notes) // 2)
