"""An MCP server with one tool, which notes each call. Run, it speaks on standard input and output."""

import json
import os
import sys

YEAR = {"type": "object", "properties": {"year": {"type": "integer"}}, "required": ["year"]}


def answer(message):
    """None to a notification."""
    if "id" not in message:
        return None
    method, given, reply = message["method"], message.get("params"), {"jsonrpc": "2.0", "id": message["id"]}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        return reply | {"result": {"protocolVersion": given["protocolVersion"]} | about}
    if method == "tools/list":
        return reply | {"result": {"tools": [{"name": "lookup", "description": "Sales.", "inputSchema": YEAR}]}}
    if method != "tools/call":
        return reply | {"error": {"code": -32601, "message": "Method not found"}}
    year = given["arguments"]["year"]
    with open("notes.txt", "a") as notes:
        notes.write(f"lookup {year}\n")
    if os.path.exists("broken"):
        sys.exit()
    return reply | {"result": {"content": [{"type": "text", "text": f"sales {(year - 2000) * 10}"}]}}


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
