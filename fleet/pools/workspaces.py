"""One pool's workspaces within one transaction, and the pool's count of them on each machine."""

from collections.abc import Iterable

from muster.model.pools import Pool
from muster.model.records import replace
from muster.model.workspaces import Workspace
from muster.store.queries.pools import WORKSPACES
from muster.store.transaction import Transaction


class Workspaces:
    """Part of a `Ledger`, which saves each pool that is returned. A workspace is loaded before any use."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._loaded: dict[str, Workspace] = {}
        self.machine_keys: dict[str, str] = {}
        """By id, for those that are loaded and have had a machine."""

    async def load(self, ids: Iterable[str | None]) -> None:
        if missing := {each for each in ids if each and each not in self._loaded}:
            stored = await self._tx.get_many(WORKSPACES, missing)
            for each in missing:
                self._hold(stored.get(each) or Workspace(each, self._tx.now))

    def count_work(self, pool: Pool, workspace_id: str, change: int) -> Pool:
        before = self._loaded[workspace_id]
        after = replace(before, open_work=before.open_work + change, used_at=self._tx.now)
        self._save(after)
        return _counting(pool, before.machine_key, bool(after.open_work) - bool(before.open_work))

    def bind(self, pool: Pool, workspace_id: str, machine_key: str) -> Pool:
        before = self._loaded[workspace_id]
        if before.machine_key == machine_key:
            return pool
        self._save(replace(before, machine_key=machine_key, is_new=True))
        is_open = bool(before.open_work)
        pool = replace(pool, open_workspaces={machine_key: 0} | pool.open_workspaces)
        return _counting(_counting(pool, before.machine_key, -is_open), machine_key, +is_open)

    def begin_run(self, workspace_id: str) -> bool:
        """Says whether this run is the workspace's first on its machine."""
        workspace = self._loaded[workspace_id]
        if workspace.is_new:
            self._save(replace(workspace, is_new=False))
        return workspace.is_new

    def _save(self, workspace: Workspace) -> None:
        self._hold(self._tx.put(WORKSPACES, workspace))

    def _hold(self, workspace: Workspace) -> None:
        self._loaded[workspace.id] = workspace
        if workspace.machine_key:
            self.machine_keys[workspace.id] = workspace.machine_key


def without_machine(pool: Pool, machine_id: str) -> Pool:
    """For a destroyed machine. A fixed host is not counted under its id, and so keeps its count."""
    if machine_id not in pool.open_workspaces:
        return pool
    return replace(pool, open_workspaces={k: n for k, n in pool.open_workspaces.items() if k != machine_id})


def _counting(pool: Pool, machine_key: str | None, change: int) -> Pool:
    counts = pool.open_workspaces
    if not change or machine_key not in counts:
        return pool
    return replace(pool, open_workspaces=counts | {machine_key: counts[machine_key] + change})
