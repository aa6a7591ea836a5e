"""All that one call of a function shares with its `Run`."""

from muster.client.background import Blocker
from muster.client.delegations import Delegations
from muster.client.functions.children import Children
from muster.client.functions.inbox import Reader
from muster.client.functions.steps import SavedSteps, Steps
from muster.client.functions.suspension import Suspension
from muster.client.functions.usage import Usage
from muster.client.messages import Message
from muster.client.tasks import Tasks
from muster.client.working.runs import HeldRun


class Call:
    def __init__(self, held: HeldRun, message: Message) -> None:
        self.held = held
        self.message = message
        """The INPUT that it works on."""
        self.reader = Reader(held, after=message.sequence)
        self.has_read_messages = False
        """Whether the function has looked at `run.messages`."""
        self.usage = Usage(held)
        self.suspension = Suspension()
        # Each INPUT of a delegation has steps of its own.
        self.saved = SavedSteps(held, "" if held.task else f"{message.sequence}/")
        self.steps = Steps(held, self.saved, self.suspension)
        self.children = Children(held, message.id, self.saved, self.suspension)
        self.tasks = Tasks(held.own, self.children)
        self.delegations = Delegations(held.own, self.children)
        self.blocker = Blocker()
        """For a plain function."""
