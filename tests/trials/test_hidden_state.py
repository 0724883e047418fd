"""Programs that pass state around outside their arguments get the true verdict, or none."""

import subprocess
import sys
from pathlib import Path

import pytest

import replay

PLANNER = """
    @replay.agent
    def planner(question):
        return "bad"
"""
SYSTEM = """
    @replay.system(check=check, deterministic=True)
    def solve(question):
        return work(question)
"""

FOUND = {
    "a closure": """
    def work(question):
        plan = planner(question)

        @replay.model
        def attempt():
            return plan

        return attempt()
    """,
    "self": """
    class Worker:
        @replay.model
        def complete(self):
            return self.messages[-1]

    def work(question):
        worker = Worker()
        worker.messages = [planner(question)]
        return worker.complete()
    """,
    "a global, through a plain function": """
    BOARD = {}

    def peek():
        return BOARD["plan"]

    @replay.tool(effect="read")
    def look():
        return peek()

    def work(question):
        BOARD["plan"] = planner(question)
        return look()
    """,
    "a file": """
    from pathlib import Path

    @replay.tool(effect="read")
    def look():
        return Path("board.txt").read_text()

    def work(question):
        Path("draft.txt").write_text(planner(question))
        os.replace("draft.txt", "board.txt")
        return look()
    """,
    "the environment": """
    @replay.tool(effect="read")
    def look():
        return os.environ["PLAN"]

    def work(question):
        os.environ["PLAN"] = planner(question)
        return look()
    """,
    "an index that a reused tool fills": """
    INDEX = {}

    @replay.tool(effect="read")
    def load():
        INDEX["good"] = "good"

    @replay.tool(effect="read")
    def search(plan):
        return INDEX.get(plan, "bad")

    def work(question):
        load()
        return search(planner(question))
    """,
    "a queue that an earlier agent waits on": """
    @replay.agent(ignore="queue")
    async def consumer(queue):
        return await queue.get()

    async def both(question):
        queue = asyncio.Queue()
        waiting = asyncio.create_task(consumer(queue))
        await asyncio.sleep(0.01)
        queue.put_nowait(planner(question))
        return await waiting

    def work(question):
        return asyncio.run(both(question))
    """,
    "a reply that is part of a Memory": """
    db = replay.Memory({"order": {}})

    @replay.tool(effect="read", uses=db)
    def get_order():
        return db.value["order"]

    @replay.tool(effect="write", uses=db)
    def annotate(order, text):
        order["note"] = text

    def work(question):
        annotate(get_order(), planner(question))
        return db.value["order"].get("note")
    """,
    "a library's object": """
    import sqlite3
    notes = sqlite3.connect(":memory:")
    notes.execute("CREATE TABLE notes (text)")

    @replay.tool(effect="read")
    def recall():
        return notes.execute("SELECT text FROM notes").fetchone()[0]

    def work(question):
        notes.execute("INSERT INTO notes VALUES (?)", [planner(question)])
        return recall()
    """,
    "a library's object that a reused tool fills": """
    import sqlite3
    index = sqlite3.connect(":memory:")
    index.execute("CREATE TABLE pages (text)")

    @replay.tool(effect="read")
    def load():
        index.execute("INSERT INTO pages VALUES ('good')")

    @replay.tool(effect="read")
    def search(plan):
        return plan if index.execute("SELECT 1 FROM pages WHERE text = ?", [plan]).fetchone() else "bad"

    def work(question):
        load()
        return search(planner(question))
    """,
    "a global in which the planner keeps its model's reply": """
    BOARD = {}

    @replay.model
    def ask():
        return "bad"

    @replay.agent
    def planner(question):
        BOARD["plan"] = ask()
        return BOARD["plan"]

    def work(question):
        planner(question)
        return BOARD["plan"]
    """,
    "a plain decorator over an async def": """
    import functools

    def logged(function):
        return functools.wraps(function)(lambda *args: function(*args))

    @replay.model
    @logged
    async def ask(plan):
        return plan

    async def later(question):
        return await ask(planner(question))

    def work(question):
        return asyncio.run(later(question))
    """,
}


@pytest.mark.parametrize("through", FOUND)
def test_a_fix_that_works_through_hidden_state_is_found(project, through):
    project.record(PLANNER + FOUND[through] + SYSTEM, expected="good")
    assert replay.swap(1, "planner", "good").verdict == "fixes"


WITHHELD = {
    "had not updated": PLANNER
    + """
    class Chat:
        history = ()

        @replay.model
        def send(self, text):
            self.history += (text,)
            return text if "rules" in self.history else "lost"

    def work(question):
        chat = Chat()
        chat.send("rules")
        return chat.send(planner(question))
    """,
    "changed `BOARD`": """
    BOARD = {}

    @replay.model
    def ask():
        return "bad"

    @replay.agent
    def planner(question):
        BOARD["plan"] = ask()
        return "posted"

    def work(question):
        planner(question)
        return BOARD["plan"]
    """,
    "wrote the file board.txt": """
    from pathlib import Path

    @replay.agent
    def planner(question):
        Path("board.txt").write_text("bad")
        return "bad"

    @replay.agent
    def clerk():
        open("board.txt", "a").close()

    @replay.tool(effect="read")
    def look():
        return Path("board.txt").read_text()

    def work(question):
        planner(question), clerk()
        return look()
    """,
    "still reached recall": """
    import sqlite3
    notes = sqlite3.connect(":memory:")
    notes.execute("CREATE TABLE notes (text)")

    @replay.model
    def ask():
        return "bad"

    @replay.agent
    def planner(question):
        notes.execute("INSERT INTO notes VALUES (?)", [reply := ask()])
        return reply

    @replay.tool(effect="read")
    def recall():
        return notes.execute("SELECT text FROM notes").fetchone()[0]

    def work(question):
        planner(question)
        return recall()
    """,
    "is irreversible, and so gave its recorded reply": PLANNER
    + """
    BOARD = {}

    @replay.tool
    def look():
        note("looked")
        return "good" * (len(BOARD["plan"]) == 4)

    def work(question):
        BOARD["plan"] = planner(question)
        return look()
    """,
    "malformed data": PLANNER
    + """
    @replay.agent
    def worker(plan):
        return {"bad": "bad"}[plan]

    def work(question):
        try:
            return worker(planner(question))
        except Exception:
            return "sorry"
    """,
    "stand-in": PLANNER
    + """
    @replay.tool(stand_in=lambda plan: "pretended")
    def book(plan):
        return plan

    def work(question):
        return book(planner(question))
    """,
    "stopped waiting": PLANNER
    + """
    @replay.model
    async def ask(plan):
        return await asyncio.sleep(60 * (plan == "good"), plan)

    def work(question):
        try:
            return asyncio.run(asyncio.wait_for(ask(planner(question)), 0.3))
        except TimeoutError:
            return "sorry"
    """,
    "process that the run started": PLANNER
    + """
    import multiprocessing

    @replay.tool
    def send(text):
        note(text)

    def work(question):
        if planner(question) == "good":
            with multiprocessing.Pool(1) as pool:
                pool.map_async(send, ["sent"]).wait()
        return "bad"
    """,
}


@pytest.mark.parametrize("reason", WITHHELD)
def test_an_acquittal_that_the_replay_itself_may_have_caused_is_withheld(project, reason):
    project.record(WITHHELD[reason] + SYSTEM, expected="good")
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, reason in result.reason, project.notes()) == ("inconclusive", True, [])


@pytest.mark.parametrize(
    "waiting", ["job.result(0.3)", "wait([job], 0.3).done.pop()", "next(as_completed([job], 0.3))"]
)
def test_giving_up_on_a_job_in_a_pool_is_an_outage(project, waiting):
    code = f"""
    from concurrent.futures import wait

    gone = threading.Event()

    @replay.model
    def ask(plan):
        gone.wait(30 * (plan == "good"))
        return plan

    def work(question):
        job = ThreadPoolExecutor().submit(ask, planner(question))
        try:
            return {waiting} and job.result()
        except (TimeoutError, KeyError):
            return gone.set()
    """
    project.record(PLANNER + code + SYSTEM, expected="good")
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, "ask: the program stopped waiting" in result.reason) == ("inconclusive", True)


def test_a_cache_is_no_message_and_a_file_that_all_update_is_warned_of(project):
    code = """
    import tempfile

    def update(file):
        open(file, "a").close(), open(file).read()

    @replay.model
    def ask(text):
        open("cache.txt").read() if text != "q" else open("cache.txt", "w").close()
        return "bad"

    @replay.agent
    def planner(question):
        update("tally.txt")
        return ask(question)

    @replay.tool(effect="read")
    def count():
        update("tally.txt")
        home = os.getcwd()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.mkdir("inner")
            os.rmdir(folder + "/inner"), os.rmdir(folder)
            os.close(os.open(".", os.O_RDONLY))
        os.chdir(home)

    def work(question):
        return ask(planner(question)), count()
    """
    assert project.record(code + SYSTEM, expected="good").status == "finished"
    result = replay.swap(1, "planner", "poor")
    assert (result.verdict, ["tally.txt" in each for each in result.warnings].count(True)) == ("does_not_fix", 1)


def test_polling_a_job_is_no_time_out_and_a_log_file_does_not_widen_the_reach(project):
    code = """
    @replay.model
    def ask(plan):
        time.sleep(0.05 * (plan != "bad"))
        return plan

    @replay.model
    def review():
        open("log.txt").read()
        open("log.txt", "a").write("reviewed")
        note("reviewed")

    def work(question):
        open("log.txt", "a").write("started")
        job = ThreadPoolExecutor().submit(ask, planner(question))
        while True:
            try:
                return review() or job.result() if job.result(timeout=0.01) else None
            except TimeoutError:
                pass
    """
    project.record(PLANNER + code + SYSTEM, expected="good")
    result = replay.swap(1, "planner", "poor")
    assert (result.verdict, result.reach, project.notes()) == ("does_not_fix", [2], ["reviewed"])  # By the audit.


def test_keeping_a_count_is_not_writing_state(project):
    code = """
    class Team:
        calls = 0

        @replay.agent
        def planner(self, question):
            self.calls += 1
            return "bad"

    def work(question):
        return Team().planner(question)
    """
    project.record(code + SYSTEM, expected="good")
    assert replay.swap(1, "planner", "poor").verdict == "does_not_fix"


@pytest.mark.parametrize(
    ("reply", "verdict"), [('"nothing" if os.path.exists("unlucky") else "good"', "inconclusive"), ("plan", "fixes")]
)
def test_the_luck_of_a_tool_that_only_one_arm_fires_is_not_called_a_fix(project, reply, verdict):
    project.write("unlucky", "")
    code = f"""
    @replay.tool
    def search(plan):
        return {reply}

    @replay.system(check=lambda task, output: output in ("good", "other"))
    def solve(question):
        return search(planner(question))
    """
    project.record(PLANNER + code)
    Path("unlucky").unlink()
    assert replay.swap(1, "planner", "other", allow=["search"]).verdict == verdict


EDITOR = """
    work = replay.Directory("work")

    @replay.tool(effect="read", uses=work)
    def find():
        return str(work.path / "a.txt")

    @replay.tool(effect="write", uses=work)
    def append(path, text):
        with open(path, "a") as file:
            file.write(text)

    @replay.system(check=lambda task, output: (work.path / "a.txt").read_text() == "good", deterministic=True)
    def solve(question):
        append(find(), planner(question))
"""


@pytest.mark.parametrize("in_an_application", [False, True])
def test_a_path_into_a_resource_leads_to_each_runs_own_copy(project, in_an_application):
    file = project.write("work/a.txt", "")
    project.team(PLANNER + EDITOR)
    if in_an_application:
        subprocess.run(
            [sys.executable, "-c", "import replay, team\nwith replay.recording(): team.solve(1)"], check=True
        )
    else:
        project.record()
    before, result = file.read_text(), replay.swap(1, "planner", "good")
    assert (result.verdict, result.deterministic, file.read_text()) == ("fixes", True, before)
    assert replay.show(1).steps[0].output == "<resource:work>/a.txt"


def test_a_resource_inside_another_is_refused(project):
    project.write("work/s.db", "")
    with pytest.raises(replay.InputError, match=r"s\.db lies inside work"):
        project.record(PLANNER + EDITOR + '    db = replay.Sqlite("work/s.db")')


def test_a_write_that_is_not_committed_does_not_verify(project):
    project.write("s.db", "")
    code = """
    import sqlite3
    db = replay.Sqlite("s.db")
    connection = sqlite3.connect(db.path)
    connection.execute("CREATE TABLE IF NOT EXISTS t (x)")

    @replay.tool(effect="write", uses=db)
    def put():
        connection.execute("INSERT INTO t VALUES (1)")

    def solve(question):
        put()
    """
    project.record(code)
    assert "left a transaction open on s.db" in project.recorded.warnings[0]


def test_a_tool_that_goes_to_the_real_resource_is_stopped(project):
    file = project.write("work/a.txt", "")
    run = project.record(PLANNER + EDITOR.replace('work.path / "a.txt")\n', '"work/a.txt")\n'))
    assert (run.status, "went to the real work" in run.error, file.read_text()) == ("blocked", True, "")


def test_a_git_worktree_is_refused(project):
    project.write("work/.git", f"gitdir: {project.path}/.git/worktrees/work")
    with pytest.raises(replay.InputError, match="would change the real one"):
        project.record(PLANNER + EDITOR)


def test_concurrent_runs_of_an_application_that_share_a_resource_replay(project):
    project.team("""
    rows, both = replay.Memory([]), threading.Barrier(2)

    @replay.tool(effect="write", uses=rows)
    def add(row):
        rows.value.append(row)
        return len(rows.value)

    @replay.tool
    def meet():
        both.wait()

    @replay.system
    def solve(row):
        return meet(), add(row), meet(), add(row)

    if __name__ == "__main__":
        with replay.recording(), ThreadPoolExecutor(2) as pool:
            list(pool.map(solve, "ab"))
    """)
    subprocess.run([sys.executable, "team.py"], check=True)
    verified = replay.verify()
    assert (verified.reproduced, "outside this run" in verified.warnings[0]) == (True, True)


def test_a_model_call_in_another_process_is_warned_of(project):
    project.record("""
    import multiprocessing

    @replay.model
    def ask(text):
        return text

    def solve(question):
        with multiprocessing.Pool(1) as pool:
            return pool.map(ask, [question])
    """)
    assert "ask was called in another process" in project.recorded.warnings[0]
