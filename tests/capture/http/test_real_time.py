"""In a replay the program's prompts have the recorded time, and what the world checks has the real one."""

import subprocess
import sys
import time

import replay

MONTH = 30 * 86400

PROGRAM = """
import datetime, hmac, httpx2
sys.path.insert(0, "site-packages")
import cloud.auth, cloud.client

def signed():
    at = str(time.time())
    return at, hmac.new(b"key", at.encode(), "sha256").hexdigest()

def prompt():
    return time.strftime("%Y-%m-%d"), str(datetime.date.today()), str(datetime.datetime.now().date())

@replay.agent
def planner():
    return "old"

@replay.model
def writer(plan, days):
    note(f"real {time.time()} {cloud.client.stamp()}")
    return prompt()

def check(task, output):
    note(f"real {time.time()}")
    return False

@replay.system(check=check)
def solve(question):
    days = writer(planner(), (*prompt(), cloud.client.day()))
    httpx2.get(os.environ["SERVER_URL"], headers={"x-timestamp": signed()[0]}, verify=False)
    note(f"real {signed()[0]} {cloud.auth.stamp()}")
    note(f"recorded {time.time()} {cloud.client.stamp()}")
    return days
"""

LIBRARY = """
import datetime
def stamp(): return datetime.datetime.now(datetime.UTC).timestamp()
def day(): return str(datetime.datetime.now().date())
"""


def test_prompts_keep_the_recorded_day_and_signatures_have_the_real_time(project, server):
    for module in ("auth", "client"):
        project.write(f"site-packages/cloud/{module}.py", LIBRARY)
    project.team(PROGRAM)
    project.write(
        "earlier.py",
        f"""
        import time, time_machine, replay, team
        with time_machine.travel(time.time() - {MONTH}), replay.recording():
            team.solve("q")
        """,
    )
    subprocess.run([sys.executable, "earlier.py"], check=True)
    assert replay.verify(1).reproduced
    project.notes()

    result = replay.swap(1, "planner", "new", max_pairs=1)
    assert replay.show(result.trials[0].run).output == replay.show(1).output
    ages = {
        (sort, round((time.time() - float(at)) / MONTH)) for sort, *ats in map(str.split, project.notes()) for at in ats
    }
    assert ages == {("real", 0), ("recorded", 1)}
