"""What a worker stands for: a subject, and for two kinds of subject, a definition or a recipient."""

from datetime import datetime
from enum import auto

from muster.model.content import Content
from muster.model.ids import index_key
from muster.model.records import ABSENT, Absent, Name, record


class SubjectKind(Name):
    RECIPIENT = auto()
    AGENT_DEFINITION = auto()
    WORK_ASSIGNMENT_CANDIDATE = auto()
    HUMAN_PRINCIPAL = auto()
    EXTERNAL_SYSTEM = auto()


@record
class Subject:
    kind: SubjectKind
    ref: str


@record
class DefinitionPin:
    definition_id: str
    version: str
    hash: str


@record
class Definition:
    definition_id: str
    version: str
    hash: str
    content: Content
    published_at: datetime

    @property
    def version_key(self) -> str:
        return index_key(self.version)


@record
class Recipient:
    """A directory's word on whether a person, group or queue can take work."""

    ref: str
    available: bool
    reason: str | None = None
    max_concurrent: int | None = None
    current: int = 0


@record
class RecipientUpdate:
    ref: str
    available: bool | Absent = ABSENT
    reason: str | Absent | None = ABSENT
    max_concurrent: int | Absent | None = ABSENT
    current: int | Absent = ABSENT


@record
class Observation:
    """One answer of a directory about a recipient. `at` is from before the question was asked."""

    at: datetime
    recipient: Recipient | None
    answered: bool = True
    """False where the source was down, slow or made no sense."""
