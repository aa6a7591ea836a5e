"""The one way that a keyed command is recognised when it comes again."""

from copy import copy

from muster.model.errors import ErrorCode, Refusal, refusal
from muster.model.idempotency import UsedKey, fingerprint
from muster.model.limits import Limits
from muster.model.work.records import Work
from muster.store.queries.idempotency import USED_KEYS
from muster.store.transaction import Transaction
from muster.store.writer import Need


class IdempotencyKey:
    """Checked and used within the command's transaction, so racing repeats see one another."""

    def __init__(
        self, limits: Limits, operation: str, owner: str, key: str, *request: object, **added: object
    ) -> None:
        """`request` and `added` are the operation's input, as `fingerprint` takes it."""
        limits.check_id("key", key)
        self._key = key
        self.id = fingerprint(operation, owner, key)
        self.request = fingerprint(*request, **added)

    @property
    def need(self) -> Need:
        return USED_KEYS, self.id

    def of_child(self, operation: str, parent: Work | None) -> "IdempotencyKey":
        """A child's key is its parent's, so that the parent's next run finds the same child."""
        if parent is None:
            return self
        scoped = copy(self)
        scoped.id = fingerprint(operation, parent.delegation_id, self._key)
        return scoped

    async def first_use(self, tx: Transaction) -> UsedKey | None:
        return await tx.get(USED_KEYS, self.id)

    async def replayed(self, tx: Transaction) -> str | None:
        """The id of the record that the first request made. None if the key is new."""
        used = await self.first_use(tx)
        if used and used.request != self.request:
            raise conflict()
        return used.result_id if used else None

    def use(self, tx: Transaction, result_id: str, kept_by: str | None = None) -> None:
        tx.put(USED_KEYS, UsedKey(self.id, self.request, result_id, kept_by or result_id, tx.now))


def conflict() -> Refusal:
    return refusal(ErrorCode.IDEMPOTENCY_CONFLICT, "This `key` was used with other input. Use a new key.")
