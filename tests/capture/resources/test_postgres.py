"""`replay.Postgres`, on a real server that these tests start on loopback."""

import getpass
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psycopg
import pytest

import replay
from tests.conftest import ROOT

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This needs PostgreSQL's server programs.")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()
        shutil.chown(folder, user or getpass.getuser())

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "-U", "owner", "-A", "trust", "-E", "UTF8", "--no-locale")
        run("pg_ctl", "-l", f"{folder}/log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        yield f"postgresql://owner@127.0.0.1:{port}"
        run("pg_ctl", "-m", "immediate", "stop")


def query(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def dsn(postgres, monkeypatch):
    query(f"{postgres}/postgres", f"CREATE DATABASE {(name := f'shop{next(_numbers)}')}")
    monkeypatch.setenv("DATABASE_URL", dsn := f"{postgres}/{name}")
    yield dsn
    assert copies(dsn) == []


def copies(dsn):
    return query(dsn, "SELECT datname FROM pg_database WHERE datname LIKE 'replay%'")


SCHEMA = """
    CREATE TABLE people (id serial PRIMARY KEY, name text, loud text GENERATED ALWAYS AS (upper(name)) STORED);
    CREATE TABLE "Orders" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, person int REFERENCES people, item text);
    CREATE TABLE audit (what text);
    CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN INSERT INTO audit VALUES (NEW.item); RETURN NEW; END$$;
    CREATE TRIGGER logged AFTER INSERT ON "Orders" FOR EACH ROW EXECUTE FUNCTION log();
    INSERT INTO people (name) VALUES (E'a\\tb'), ('c');
"""
SHOP = """
    import psycopg

    db = replay.Postgres(os.environ["DATABASE_URL"], OPTIONS)

    def ask(statement, *values):
        with psycopg.connect(db.dsn) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    @replay.tool(effect="write", uses=db)
    def order(item):
        note(f"order {item}")
        return ask('INSERT INTO "Orders" (person, item) VALUES (1, %s) RETURNING id', item)[0][0]

    @replay.tool(effect="write", uses=db)
    def rename():
        note("rename")
        ask("UPDATE people SET name = 'd' WHERE id = 2; CREATE TABLE later (x int); INSERT INTO later VALUES (1)")

    @replay.agent
    def planner(question):
        return "bad"

    def grade(task, output):
        left = ask("SELECT what FROM audit UNION ALL SELECT loud FROM people UNION ALL SELECT x::text FROM later")
        return output == 2 and sorted(each for (each,) in left) == ["1", "A\\tB", "D", "first", "good"]

    @replay.system(check=grade, deterministic=True)
    def solve(question):
        ask("SELECT 1"), order("first"), rename()
        return order(planner(question))
"""


def shop(project, dsn, options="", code=SHOP):
    query(dsn, SCHEMA)
    return project.record(code.replace("OPTIONS", options))


def test_a_reused_write_leaves_a_private_copy_as_recorded_and_the_real_database_alone(project, dsn):
    run = shop(project, dsn)
    assert (run.passed, query(dsn, 'SELECT count(*) FROM "Orders"')) == (False, [(0,)])
    shown = project.cli("show", "--run", 1).stdout
    assert "Orders" in shown and "people" in shown
    query(dsn, "DELETE FROM people; ALTER TABLE people ADD moved_on int")
    assert replay.swap(1, "planner", "good").verdict == "fixes"
    assert set(project.notes()) == {"order good", "order bad"}
    assert query(dsn, """SELECT is_called, (SELECT count(*) FROM audit) FROM "Orders_id_seq" """) == [(False, 0)]


def test_tables_limits_the_copy_and_scratch_names_its_server(project, dsn, postgres):
    query(dsn, SCHEMA + f"CREATE ROLE {(reader := f'reader{os.getpid()}')} LOGIN IN ROLE pg_read_all_data")
    os.environ["DATABASE_URL"] = dsn.replace("owner", reader)
    run = project.record(SHOP.replace("OPTIONS", ""))
    assert (run.status, "may create databases" in run.error) == ("blocked", True)
    run = project.record(SHOP.replace("OPTIONS", f'tables=["Orders"], scratch="{postgres}/postgres"'))
    assert 'relation "audit" does not exist' in run.error
    limited = SHOP.replace("OPTIONS", f'tables=["Orders", "audit"], scratch="{postgres}/postgres"')
    assert "violates foreign key" in project.record(limited.replace("VALUES (1, %s)", "VALUES (9, %s)")).error
    with pytest.raises(replay.InputError, match="Did you mean people"):
        project.record(SHOP.replace("OPTIONS", 'tables=["peple"]'))


def test_the_real_database_is_out_of_reach_and_a_killed_run_leaves_no_copy(project, dsn):
    run = shop(project, dsn, code=SHOP.replace("connect(db.dsn)", 'connect(os.environ["DATABASE_URL"])'))
    assert (run.status, "went to the real" in run.error) == ("blocked", True)
    run = project.record(SHOP.replace("OPTIONS", "").replace("rename()\n        return", "os._exit(9)\n        return"))
    assert run.status == "interrupted"
    project.wait_for(lambda: copies(dsn) == [])


def test_a_killed_command_leaves_no_copy(project, dsn):
    query(dsn, SCHEMA)
    project.team(SHOP.replace("OPTIONS", "").replace("rename()\n        return", "time.sleep(600)\n        return"))
    project.write("tasks.jsonl", '{"input": "q"}')
    with project.start("record", "team:solve", "--tasks", "tasks.jsonl") as command:
        project.wait_for(lambda: (project.path / "notes.txt").exists())
        assert len(copies(dsn)) == 1
        command.kill()
    project.wait_for(lambda: copies(dsn) == [])


def test_a_chat_under_gunicorn_survives_a_killed_worker_and_its_first_turn_is_found_at_fault(project, dsn):
    example = ROOT / "examples" / "chat_server"
    query(dsn, (example / "schema.sql").read_text())
    shutil.copy(example / "app.py", project.path)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        options = ["-w", "3", "-k", "uvicorn.workers.UvicornWorker", "--preload", "-b", f"fd://{listening.fileno()}"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "app:app"], pass_fds=[listening.fileno()]
        )
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/chats"
    try:
        for message in ("I go to {}", "I leave on Monday", "Book it"):
            said = [
                httpx.post(f"{url}/{city}", json={"message": message.format(city)}, timeout=120).json()
                for city in ("Rome", "Bern", "Oslo")
            ]
            if "go to" in message:
                os.kill(said[1]["worker"], signal.SIGKILL)
    finally:
        server.terminate()
        server.wait()
    assert [(run.task, run.passed) for run in replay.runs().runs] == [("Rome", True), ("Bern", False), ("Oslo", True)]
    everything = "SELECT *, (SELECT last_value FROM facts_id_seq) FROM facts ORDER BY id"
    before = query(dsn, everything)
    assert replay.swap(2, "listener", call=1, set=["value=Bern"]).verdict == "fixes"
    assert query(dsn, everything) == before and len(before) == 6
