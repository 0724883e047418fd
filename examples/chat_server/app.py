"""A travel chat behind FastAPI, with its memory in PostgreSQL. It is rule-based: no model is called.

    gunicorn app:app --workers 3 --worker-class uvicorn.workers.UvicornWorker

Its listener mishears Bern, and that shows only two turns later. docs/conversations.md walks through it.
"""

import os
from contextlib import asynccontextmanager

import psycopg
from fastapi import Body, FastAPI

import replay

database = replay.Postgres(os.environ["DATABASE_URL"])


@replay.tool(effect="write", uses=database)
def remember(chat_id, fact, value):
    with psycopg.connect(database.dsn) as connection:
        connection.execute("INSERT INTO facts (chat, fact, value) VALUES (%s, %s, %s)", [chat_id, fact, value])


@replay.tool(effect="read", uses=database)
def recall(chat_id):
    with psycopg.connect(database.dsn) as connection:
        return dict(connection.execute("SELECT fact, value FROM facts WHERE chat = %s ORDER BY id", [chat_id]))


@replay.agent
def listener(message):
    *_, fact, value = message.split()
    return {"fact": fact, "value": value.replace("Bern", "Bonn")}


@replay.agent
def booker(facts):
    return f"Booked: to {facts['to']} on {facts['on']}."


def booked_as_asked(task, output):
    """A chat's id here is where its customer wants to go."""
    return not output.startswith("Booked") or f"to {task.input['chat_id']} " in output


@replay.system(check=booked_as_asked, session="chat_id", deterministic=True)
def chat(chat_id, message):
    if message == "Book it":
        return booker(recall(chat_id))
    remember(chat_id, **listener(message))
    return "Noted."


@asynccontextmanager
async def lifespan(_):
    with replay.recording():
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/chats/{chat_id}")
def say(chat_id: str, message: str = Body(embed=True)):
    return {"reply": chat(chat_id, message), "worker": os.getpid()}
