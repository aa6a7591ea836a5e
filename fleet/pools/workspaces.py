"""One pool's workspaces within one transaction, and the pool's count of them on each machine."""

from collections.abc import Iterable

from muster.model.pools import NO_WORKSPACES, Pool, Workspace, WorkspaceCount
from muster.model.records import replace
from muster.store.queries.pools import WORKSPACES
from muster.store.transaction import Transaction


class Workspaces:
    """Part of a `Ledger`, which saves each pool that is returned. A workspace is loaded before any use."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._loaded: dict[str, Workspace] = {}
        self.machine_keys: dict[str, str] = {}
        """By id, for the loaded workspaces that have had a machine."""

    async def load(self, ids: Iterable[str | None]) -> None:
        if missing := {each for each in ids if each and each not in self._loaded}:
            stored = await self._tx.get_many(WORKSPACES, missing)
            for each in missing:
                self._remember(stored.get(each) or Workspace(each, self._tx.now))

    def count_work(self, pool: Pool, workspace_id: str, change: int) -> Pool:
        before = self._loaded[workspace_id]
        after = replace(before, open_work=before.open_work + change, used_at=self._tx.now)
        self._save(after)
        return _counting(pool, before.machine_key, opened=bool(after.open_work) - bool(before.open_work))

    def bind(self, pool: Pool, workspace_id: str, machine_key: str) -> Pool:
        """Called in the commit that grants the lease, so that racing polls agree on the machine."""
        before = self._loaded[workspace_id]
        if before.machine_key == machine_key:
            return pool
        self._save(replace(before, machine_key=machine_key, is_new=True))
        is_open = bool(before.open_work)
        pool = _counting(pool, before.machine_key, bound=-1, opened=-is_open)
        pool = replace(pool, workspaces={machine_key: NO_WORKSPACES} | pool.workspaces)
        return _counting(pool, machine_key, bound=1, opened=is_open)

    def begin_run(self, workspace_id: str) -> bool:
        """Says whether this run is the workspace's first on its machine."""
        workspace = self._loaded[workspace_id]
        if workspace.is_new:
            self._save(replace(workspace, is_new=False))
        return workspace.is_new

    def _save(self, workspace: Workspace) -> None:
        self._remember(self._tx.put(WORKSPACES, workspace))

    def _remember(self, workspace: Workspace) -> None:
        self._loaded[workspace.id] = workspace
        if workspace.machine_key:
            self.machine_keys[workspace.id] = workspace.machine_key


def without_machine(pool: Pool, machine_id: str) -> Pool:
    """Drops a destroyed machine's count. A fixed host is counted under its address, and so keeps its own."""
    if machine_id not in pool.workspaces:
        return pool
    return replace(pool, workspaces={key: each for key, each in pool.workspaces.items() if key != machine_id})


def _counting(pool: Pool, machine_key: str | None, *, bound: int = 0, opened: int) -> Pool:
    if machine_key not in pool.workspaces or not (bound or opened):
        return pool
    before = pool.workspaces[machine_key]
    after = WorkspaceCount(before.bound + bound, before.open + opened)
    return replace(pool, workspaces=pool.workspaces | {machine_key: after})
