"""An agent that drafts an answer once, and has a person review it. In this folder: `python agent.py`."""

from models import Answer, Review, Ticket

from muster.client import SyncRun, connect_sync


def write_draft(ticket: Ticket) -> str:
    """Call your model here."""
    print(f"Drafting an answer to ticket {ticket.id}", flush=True)
    return f"You asked: {ticket.question} Please restart it."


def answer(run: SyncRun, ticket: Ticket) -> Answer:
    draft = run.step("draft", lambda: write_draft(ticket), returns=str)
    question = run.tasks.submit(draft, title=f"Review the answer to ticket {ticket.id}", kinds=["HUMAN"])
    review = run.wait_for(question, returns=Review)
    return Answer(ticket_id=ticket.id, text=review.correction or draft)


if __name__ == "__main__":
    with connect_sync() as muster:
        muster.workers.register("agent", capabilities=["answer"], max_concurrent=8)
        muster.workers.serve("agent", answer)
