"""What would follow if some workers stopped taking work."""

from muster.model.work import impact as model
from muster.schema.common import First
from muster.schema.declarations import about, resolved, shows
from muster.schema.relations import Info
from muster.schema.tasks.types import TaskQueue


@shows(model.Impact, "What would follow if some workers were paused, drained, disabled or archived.")
class Impact:
    workers: int = about("How many match, whatever their status and whoever owns them.")
    open_runs: int = about("The runs that they have open.")
    stranded_tasks: int = about(
        "The queued tasks that an ACTIVE worker matches now and that none would match then, even if they are "
        "not due, throttled, or kept for their last worker. A busy or unready worker still matches. "
        "Delegations, and running or suspended tasks, are not counted."
    )

    @resolved(list[TaskQueue], "The queues of those tasks, the largest first.")
    @staticmethod
    def stranded_queues(root: model.Impact, info: Info, first: First = 50) -> object:
        return info.context.stranded_queues(root, first)
