"""The agent's own test. In this folder: `pytest`."""

from agent import answer
from models import Answer, Review, Ticket

from muster.client import SyncClient


def test_a_correction_replaces_the_draft(muster_sync: SyncClient) -> None:
    workers = muster_sync.workers
    workers.register("agent", capabilities=["answer"])
    workers.register("ada", kind="HUMAN")
    with workers.serving("agent", answer), workers.serving("ada", lambda _: Review(correction="Plug it in.")):
        task = muster_sync.tasks.submit(Ticket(id=7, question="Why is it dark?"), capabilities=["answer"])
        assert task.result(Answer, timeout=30) == Answer(ticket_id=7, text="Plug it in.")
