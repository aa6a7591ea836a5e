"""Whether a worker may bid, and why not."""

import strawberry

from muster.model import eligibility as model
from muster.model import subjects
from muster.schema.declarations import about, shows
from muster.schema.errors import Error
from muster.schema.payloads import Payload, outcome
from muster.schema.workers.subjects import DefinitionPin


@shows(model.Eligibility, "Whether a worker may bid: it is active, pinned if an agent, ready, and has room.")
class Eligibility:
    can_bid: bool = about("True when there is no blocker.")
    reason: model.RefusalReason | None = about("The first blocker. Null when the worker can bid.")
    detail: str | None = about("Where `reason` is NOT_READY, the readiness reason. Otherwise null.")
    blockers: list[model.RefusalReason] = about("Everything that stands in the way, in order of precedence.")


@shows(model.RefusalCount, "How many workers have a reason as their first blocker.")
class RefusalCount:
    reason: model.RefusalReason = about("The blocker.")
    count: int = about("The number of workers.")


@shows(model.Refused, "No worker that was asked for may take the work.")
class Refused(Error):
    refusals: list[RefusalCount] = about("The candidates, counted by what turned them away.")
    eligibility: Eligibility | None = about("The named worker's eligibility. Null for a filter.")


@strawberry.type(description="The result of `authorizeBid`.")
class BidAuthorization(Payload):
    eligibility: model.Eligibility | None = outcome(Eligibility | None, "Whether the worker may bid now.")
    definition: subjects.DefinitionPin | None = outcome(DefinitionPin | None, "The pin to bid under, if any.")
    capability_hash: str | None = outcome(str | None, "The hash of the capabilities to bid with.")
