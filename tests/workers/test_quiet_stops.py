"""A replay that is stopped says why in a line, however many tasks the stop was raised in."""

import pytest


@pytest.mark.parametrize(
    "start", ["await asyncio.gather(*map(lead, range(3)))", "await [asyncio.create_task(lead(n)) for n in range(3)][0]"]
)
def test_a_stopped_async_replay_prints_no_traceback(project, start):
    project.record(f"""
        @replay.model
        async def ask(n):
            await asyncio.sleep(0.05 if n else 0.01)
            return n
        @replay.agent
        async def worker(n) -> dict[str, int]: return dict(n=await ask(n))
        @replay.agent
        async def tidy(n): return n
        @replay.agent
        async def lead(n):
            try:
                return await worker(n)
            finally:
                await tidy(n)
        @replay.system(check=check)
        async def solve(q): return {start}
    """)
    project.write("reply.txt", "text")
    said = project.cli("swap", "--run", 1, "--agent", "worker", "--call", 1, "--with", "reply.txt", status=2).stderr
    assert "does not fit" in said and "Traceback" not in said
