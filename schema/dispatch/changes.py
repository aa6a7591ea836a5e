"""The changes that claims and delegations log."""

from collections.abc import Awaitable

from muster.model import changes
from muster.model.claims import ClaimState
from muster.model.work import states
from muster.schema.common import Change
from muster.schema.declarations import PERSONAL, about, resolved, shows
from muster.schema.dispatch.types import AUDIENCE, CAUSE, Claim, Delegation, Message, Run
from muster.schema.relations import Info
from muster.schema.scalars import JSON


@shows(changes.DelegationChanged, "Something happened to a delegation, its messages or its run.")
class DelegationChanged(Change):
    delegation_action: changes.DelegationAction = about("What happened.")
    delegation_state: states.DelegationState = about("Its state once the request that did this was complete.")
    cause: states.EndReason | None = about(CAUSE)

    @resolved(Delegation, "The delegation as it is now.")
    @staticmethod
    def delegation(root: changes.Change, info: Info) -> Awaitable[object]:
        return info.context.delegation(root.entity_id)

    @resolved(Message | None, "The message concerned, as it is now. Null: none.")
    @staticmethod
    def message(root: changes.DelegationChanged, info: Info) -> Awaitable[object] | None:
        return info.context.message(root.message_id) if root.message_id else None

    @resolved(Run | None, "The run concerned, as it is now. Null: none.")
    @staticmethod
    def run(root: changes.DelegationChanged, info: Info) -> Awaitable[object] | None:
        return info.context.run(root.run_id) if root.run_id else None

    @resolved(JSON | None, f"The run's note of progress, if it gave one. {AUDIENCE}", metadata=PERSONAL)
    @staticmethod
    def update(root: changes.DelegationChanged, info: Info) -> Awaitable[object] | None:
        return info.context.update(None, root.run_id, root.update_id) if root.update_id else None


@shows(changes.ClaimChanged, "A claim was won or ended. A renewal is not a change.")
class ClaimChanged(Change):
    claim_state: ClaimState = about("Its state after the change.")

    @resolved(Claim, "The claim as it is now.")
    @staticmethod
    def claim(root: changes.Change, info: Info) -> Awaitable[object]:
        return info.context.claim(root.entity_id)
