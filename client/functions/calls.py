"""All that one call of a function shares with its `Run`."""

import threading
from collections import Counter
from typing import cast

from muster.client import inputs
from muster.client.background import Blocker
from muster.client.delegations import Delegations
from muster.client.functions.children import Children
from muster.client.functions.inbox import Reader
from muster.client.functions.steps import SavedSteps, Steps
from muster.client.functions.suspension import Suspension
from muster.client.inputs import Amounts
from muster.client.tasks import Tasks
from muster.client.worker.runs import HeldRun, Message
from muster.model.errors import SetupError


class Call:
    def __init__(self, held: HeldRun, message: Message) -> None:
        self.held = held
        self.message = message
        """The INPUT that this call works on."""
        self.reader = Reader(held, after=message.sequence)
        self.has_read_messages = False
        """Whether the function has looked at `run.messages`."""
        self.usage = Usage(held)
        self.suspension = Suspension()
        # Each INPUT of a delegation has steps of its own.
        self.saved = SavedSteps(held, "" if held.task else f"{message.sequence}/")
        self.steps = Steps(held, self.saved, self.suspension)
        self.children = Children(held, message.id, self.saved, self.suspension)
        self.tasks = Tasks(held.connection, self.children)
        self.delegations = Delegations(held.connection, self.children)
        self.blocker = Blocker()
        """Runs the calls that a plain function makes on its `SyncRun`."""


class Usage:
    """Keeps the run's `usage` up to date, from any thread."""

    def __init__(self, held: HeldRun) -> None:
        self._held = held
        self._before = Counter(cast("dict[str, int]", held.usage))
        self._spent = Counter[str]()
        self._lock = threading.Lock()

    def raise_to(self, totals: Amounts) -> None:
        with self._lock:
            amounts = _checked(totals)
            for name, total in amounts.items():
                if total < self._spent[name]:
                    raise SetupError(
                        f"`report` takes running totals, and `{name}={total}` is below the "
                        f"{self._spent[name]} so far. To add an amount, use `run.spend`."
                    )
            self._set(self._spent | amounts)

    def add(self, amounts: Amounts) -> None:
        with self._lock:
            self._set(self._spent + _checked(amounts))

    def _set(self, spent: Counter[str]) -> None:
        self._spent = spent
        self._held.usage = cast("Amounts", dict(self._before + spent))


def _checked(amounts: Amounts) -> Counter[str]:
    inputs.check_names(amounts, Amounts)
    checked = Counter[str]()
    for name, amount in inputs.without_none(dict(amounts)).items():
        if not isinstance(amount, int) or isinstance(amount, bool):
            raise TypeError(f"`{name}` must be a whole number, not {type(amount).__name__}.")
        if not 0 <= amount < 2**53:
            raise SetupError(f"`{name}` must be from 0 to 2**53.")
        checked[name] = amount
    return checked
