"""Something that tenants share, such that none can shut the others out."""

import math

_RESERVE = 1 / 4
_MODEST = 1 / 16


class Shares:
    """Any tenant may fill the limit. Above it lies a reserve, for the tenants that hold little."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: dict[str, int] = {}
        self.total = 0
        """What all tenants hold. Each counts for at most the limit, so that none uses up the reserve."""

    def has_room(self, tenant: str, amount: int) -> bool:
        if self.total + amount <= self._limit:
            return True
        held = self._held.get(tenant, 0)
        is_modest = not held or held + amount <= _MODEST * self._limit
        return is_modest and self.total + amount <= self._limit + math.ceil(_RESERVE * self._limit)

    def take(self, tenant: str, amount: int) -> None:
        before = self._held.get(tenant, 0)
        if after := before + amount:
            self._held[tenant] = after
        elif before:
            del self._held[tenant]
        limit = self._limit
        self.total += amount if before <= limit >= after else min(after, limit) - min(before, limit)

    def give_back(self, tenant: str, amount: int) -> None:
        self.take(tenant, -amount)
