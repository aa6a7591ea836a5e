"""What the web application, the agent and the reviewer send one another."""

from pydantic import BaseModel


class Ticket(BaseModel):
    id: int
    question: str


class Review(BaseModel):
    correction: str | None = None


class Answer(BaseModel):
    ticket_id: int
    text: str
