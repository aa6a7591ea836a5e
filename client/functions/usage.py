"""What one call of a function has spent."""

import threading
from collections import Counter
from typing import cast

from muster.client import inputs
from muster.client.inputs import Amounts
from muster.client.working.runs import HeldRun
from muster.model.errors import SetupError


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
