"""What the four teams share."""

import os
import sys
from dataclasses import dataclass, field

import pydantic

import replay

system = replay.system(check=lambda task, output: output == task.expected, deterministic=True)

MCP_COMMAND = {"command": sys.executable, "args": ["-S", "mcp_server.py"]}
MCP_URL = None if os.path.exists("mcp_server.py") else os.environ["SERVER_URL"] + "/mcp"


class Plan(pydantic.BaseModel):
    year: int


@dataclass
class Desk:
    """Something that tools write to."""

    years: list[int] = field(default_factory=list)
    access_token: str = "hard-coded-token-0123456789"


def sales(year: int) -> str:
    with open("notes.txt", "a") as notes:
        notes.write(f"lookup {year}\n")
    return f"sales {(year - 2000) * 10}"
