"""A web application that hands each ticket to an agent. In this folder: `flask --app web run`."""

from flask import Flask, request
from flask.typing import ResponseReturnValue
from models import Answer, Ticket
from pydantic import ValidationError

from muster.client import NotCompleted, PayloadError, connect_sync

app = Flask(__name__)
muster = connect_sync()  # One client serves all threads, and the processes that a server forks.


@app.post("/tickets")
def open_ticket() -> ResponseReturnValue:
    ticket = Ticket.model_validate_json(request.data)
    # With a key, a form that is sent twice makes one task.
    task = muster.tasks.submit(ticket, capabilities=["answer"], key=f"ticket-{ticket.id}")
    return {"task": task.id}, 202


@app.get("/answers/<task_id>")
def read_answer(task_id: str) -> ResponseReturnValue:
    task = muster.tasks.get(task_id)
    if not task.has_result:
        return {"state": task.state}, 202
    return task.result(Answer).model_dump()


@app.errorhandler(ValidationError)
@app.errorhandler(PayloadError)
@app.errorhandler(NotCompleted)
def explain(error: Exception) -> ResponseReturnValue:
    return {"error": str(error)}, 422
