"""State that outlives a step or a trial, in files and libraries, gives the true verdict or none."""

import pytest

import replay

PLANNER = """
    import sqlite3, subprocess
    from pathlib import Path

    @replay.agent
    def planner(question):
        return "bad"
"""


def record(project, code, *, steady=True, check="check"):
    system = f"""
    @replay.system(check={check}, deterministic={steady})
    def solve(question):
        return work(question)
    """
    project.record(PLANNER + code + system, expected="good")


BLOCKLIST = """
    banned = sqlite3.connect(":memory:")
    banned.execute("CREATE TABLE words (text)")

    @replay.tool(OPTIONS)
    def load():
        banned.execute("INSERT INTO words VALUES ('poor'), ('bad')")

    @replay.tool(effect="read")
    def screen(plan):
        return not banned.execute("SELECT 1 FROM words WHERE text = ?", [plan]).fetchone()

    def work(question):
        load()
        plan = planner(question)
        return "good" if screen(plan) and plan != "bad" else "refused"
"""


@pytest.mark.parametrize("steady", [True, False])
def test_a_fix_does_not_rest_on_a_library_that_a_reused_tool_left_empty(project, steady):
    record(project, BLOCKLIST.replace("OPTIONS", 'effect="read"'), steady=steady)
    assert replay.swap(1, "planner", "poor", jobs=2).verdict != "fixes"
    assert replay.swap(1, "planner", "fine", jobs=2).verdict == "fixes"


BARE_TOOL = """
    @replay.tool
    def run_tests(suite):
        note("ran")
        return READS

    def work(question):
        plan = planner(question)
        WRITES
        return run_tests("all"), len(plan)
"""
DATABASE = 'with sqlite3.connect("plans.db") as db: db.execute("CREATE TABLE IF NOT EXISTS t (x)").execute'
WITHHELD = {
    "run_tests reads the file plan.txt": BARE_TOOL.replace("READS", 'Path("plan.txt").read_text()').replace(
        "WRITES", 'Path("plan.txt").write_text(plan)'
    ),
    "run_tests reads the file code.txt": BARE_TOOL.replace(
        "READS", 'subprocess.check_output(["cat", "code.txt"], text=True)'
    ).replace("WRITES", 'Path("code.txt").write_text(plan)'),
    "run_tests reads the file plans.db": BARE_TOOL.replace(
        "READS", 'sqlite3.connect("plans.db").execute("SELECT max(x) FROM t").fetchone()[0]'
    ).replace("WRITES", DATABASE + """("INSERT INTO t VALUES (?)", [plan])"""),
    "by other ways than its arguments": """
    notes = sqlite3.connect(":memory:")

    @replay.tool
    def recall(table):
        note("ran")
        return "good" if notes.execute(f"SELECT * FROM {table}").fetchone() == ("good",) else "nothing"

    def work(question):
        notes.execute("CREATE TABLE plans AS SELECT ?", [planner(question)])
        return recall("plans")
    """,
    "what load once stored": """
    index = sqlite3.connect(":memory:")
    index.execute("CREATE TABLE pages (text)")

    @replay.tool
    def load():
        index.execute("INSERT INTO pages VALUES ('good'), ('bad')")

    @replay.tool(effect="read")
    def search(plan):
        return [plan] * bool(index.execute("SELECT 1 FROM pages WHERE text = ?", [plan]).fetchone())

    def work(question):
        load()
        return "".join(search(planner(question)))
    """,
    "wrote the file answer.txt": """
    @replay.agent
    def planner(question):
        Path("answer.txt").write_text("bad")
        return "bad"

    def work(question):
        plan = planner(question)
        return subprocess.check_output(["cat", "answer.txt"], text=True) if plan else None
    """,
    "still reached recall": """
    notes = sqlite3.connect(":memory:")

    @replay.model
    def ask():
        return "bad"

    @replay.agent
    def planner(question):
        notes.execute("CREATE TABLE plans AS SELECT ?", [reply := ask()])
        return reply

    @replay.tool(effect="read")
    def measure(plan):
        return len(plan)

    @replay.tool(effect="read")
    def recall():
        return notes.execute("SELECT * FROM plans").fetchone()[0]

    def work(question):
        measure(planner(question))
        return recall()
    """,
}


@pytest.mark.parametrize("reason", WITHHELD)
def test_state_that_the_substitute_could_not_reach_acquits_nobody(project, reason):
    record(project, WITHHELD[reason])
    result = replay.swap(1, "planner", "good", jobs=2)
    assert (result.verdict, reason in result.reason, project.notes()) == ("inconclusive", True, []), result.reason


def test_a_file_that_the_target_writes_for_the_check_acquits_nobody(project):
    code = WITHHELD["wrote the file answer.txt"].replace("return subprocess", "return None and subprocess")
    record(project, code, check='lambda task, output: Path("answer.txt").read_text() == "good"')
    assert "wrote the file answer.txt" in replay.swap(1, "planner", "good").reason


def test_an_irreversible_tool_whose_files_and_reply_do_not_matter_leaves_an_acquittal_alone(project):
    code = """
    @replay.tool
    def send(to):
        return Path("letter.txt").read_text() and "sent"

    def work(question):
        plan = planner(question)
        Path("letter.txt").write_text("Dear all"), Path("plan.txt").write_text(plan)
        send("all")
        return plan
    """
    record(project, code)
    assert replay.swap(1, "planner", "poor").verdict == "does_not_fix"


LEFT = {
    "the controls find it": """
    def work(question):
        if planner(question) == "good":
            Path("done.txt").write_text("")
        return "good" if Path("done.txt").exists() else "bad"
    """,
    "it is done only once": """
    def work(question):
        if planner(question) == "bad" or Path("done.txt").exists():
            return "bad"
        Path("done.txt").write_text("")
        return "good"
    """,
}


@pytest.mark.parametrize("how", LEFT)
def test_a_file_that_one_trial_leaves_for_the_next_acquits_nobody(project, how):
    record(project, LEFT[how], steady=False)
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, "left the file done.txt" in result.reason) == ("inconclusive", True)


DOWNLOAD = """
    @replay.tool(OPTIONS)
    def download():
        Path("doc.txt").write_text("good")

    @replay.tool(effect="read")
    def search(word):
        return word if word in Path("doc.txt").read_text() else "nothing"

    def work(question):
        download()
        return search(planner(question)).replace("other", "good")
"""


@pytest.mark.parametrize(
    ("options", "verdicts"), [("", ["inconclusive"] * 2), ('effect="read"', ["fixes", "does_not_fix"])]
)
def test_a_file_that_a_later_run_has_overwritten_is_made_again_or_decides_nothing(project, options, verdicts):
    record(project, DOWNLOAD.replace("OPTIONS", options))
    for word, verdict in zip(("good", "other"), verdicts, strict=True):
        project.write("doc.txt", "other")
        assert replay.swap(1, "planner", word).verdict == verdict


@pytest.mark.parametrize("looks", ['Path("bad").exists()', '"bad" in os.listdir()'])
def test_a_file_that_only_the_recording_made_decides_nothing(project, looks):
    code = """
    def work(question):
        Path(planner(question)).write_text("")
        return "done"
    """
    record(project, code, check=f"lambda task, output: not {looks}")
    assert "gone by the file bad" in replay.swap(1, "planner", "good").reason


def test_a_file_that_nothing_reads_decides_nothing_either_way(project):
    code = """
    def work(question):
        plan = planner(question)
        Path("failed.txt" if plan == "bad" else "passed.txt").write_text(plan)
        return plan
    """
    record(project, code, steady=False)
    assert replay.swap(1, "planner", "good").verdict == "fixes"


def test_a_search_that_finds_nothing_after_an_irreversible_tool_acquits_nobody(project):
    record(project, WITHHELD["what load once stored"].replace(", ('bad')", ""))
    assert "what load once stored" in replay.swap(1, "planner", "good").reason


def test_controls_that_the_check_passes_with_nothing_changed_acquit_nobody(project):
    code = """
    def work(question):
        return planner(question)

    def cached(task, output):
        subprocess.run(["sh", "-c", f"echo {output} >> cache"])
        return not subprocess.run(["grep", "-q", "good", "cache"]).returncode
    """
    record(project, code, steady=False, check="cached")
    assert "got the other grade" in replay.swap(1, "planner", "good").reason


def test_trials_that_share_a_scratch_file_go_one_at_a_time(project):
    code = """
    def work(question):
        Path("scratch.txt").write_text(plan := planner(question))
        time.sleep(0.05 * (plan == "good"))
        return Path("scratch.txt").read_text()
    """
    record(project, code, steady=False)
    result = replay.swap(1, "planner", "good", jobs=4)
    assert (result.verdict, result.substitute_passes, result.control_passes) == ("fixes", result.pairs, 0)
    assert any("one at a time" in warning for warning in result.warnings)


def rechecked(project, *edits):
    replay.annotate(1, next(s.step for s in replay.show(1).steps if s.name == "planner"), author="tester")
    for edit in edits:
        project.edit(*edit)
    [result] = replay.recheck(runs=1).results
    return result


def test_recheck_does_not_call_fixed_what_a_file_of_the_recording_passes(project):
    code = """
    def work(question):
        planner(question)
        known = Path("memo.txt").read_text() if Path("memo.txt").exists() else "bad"
        Path("memo.txt").write_text("good")
        return known
    """
    record(project, code)
    result = rechecked(project, ('    return "bad"', '    return "poor"'))
    assert (result.verdict, "memo.txt" in result.reason) == ("inconclusive", True)


def test_recheck_sees_a_constant_that_changes_an_earlier_step(project):
    code = """
    REGION = "north"

    @replay.agent
    def scout():
        return REGION

    @replay.agent
    def planner(question):
        return REGION

    def work(question):
        return "good" if (scout(), planner(question)) == ("north", "south") else "bad"
    """
    record(project, code)
    assert rechecked(project, ('REGION = "north"', 'REGION = "south"')).verdict != "fixed"


def test_recheck_says_that_an_edit_to_an_irreversible_tool_was_not_tested(project):
    code = """
    @replay.tool
    def look(plan):
        return "nothing"

    def work(question):
        return look(planner(question))
    """
    record(project, code)
    result = rechecked(project, ('"nothing"', '"good"'))
    assert (result.verdict, "the edit was not tested" in result.reason) == ("inconclusive", True)
