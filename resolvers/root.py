"""Assembles the schema from the parts that are switched on."""

import strawberry
from strawberry.schema.config import StrawberryConfig

from muster.model.records import record
from muster.resolvers.claims import ClaimMutation, ClaimQuery
from muster.resolvers.core import CoreQuery, CoreSubscription
from muster.resolvers.delegations import DelegationMutation, DelegationQuery
from muster.resolvers.live import live_subscription
from muster.resolvers.many_workers import ManyWorkersMutation
from muster.resolvers.pools import PoolMutation, PoolQuery, PoolSubscription
from muster.resolvers.schedules import ScheduleMutation, ScheduleQuery
from muster.resolvers.subjects import SubjectMutation, SubjectQuery
from muster.resolvers.tasks import TaskMutation, TaskQuery, TaskSubscription
from muster.resolvers.throttles import ThrottleMutation, ThrottleQuery
from muster.resolvers.tokens import ConfinedTokenMutation, TokenMutation, TokenQuery
from muster.resolvers.usage import UsageQuery
from muster.resolvers.webhooks import WebhookMutation, WebhookQuery
from muster.resolvers.workers import WorkerMutation, WorkerQuery, WorkerSubscription
from muster.schema.dispatch.changes import ClaimChanged, DelegationChanged
from muster.schema.errors import Failure, InvalidInput, StaleFence, VersionConflict
from muster.schema.pools.changes import MachineChanged, PoolChanged
from muster.schema.pools.types import NoCapacity
from muster.schema.scalars import SCALARS
from muster.schema.schedules.types import ScheduleChanged
from muster.schema.strawberry_adapter import SchemaWithoutRegistry
from muster.schema.tasks.throttles import ThrottleChanged
from muster.schema.workers.changes import WorkerChanged
from muster.schema.workers.eligibility import Refused


@record
class _Part:
    queries: tuple[type, ...]
    mutations: tuple[type, ...]
    subscriptions: tuple[type, ...]
    implementations: tuple[type, ...]
    """Types that only an interface leads to."""


_ALWAYS = _Part(
    (CoreQuery, PoolQuery, TokenQuery, WebhookQuery),
    (PoolMutation, TokenMutation, WebhookMutation),
    (CoreSubscription, PoolSubscription),
    (
        Failure,
        InvalidInput,
        NoCapacity,
        PoolChanged,
        MachineChanged,
    ),
)
_REGISTRY = _Part(
    (
        WorkerQuery,
        SubjectQuery,
        ClaimQuery,
        DelegationQuery,
        TaskQuery,
        ThrottleQuery,
        ScheduleQuery,
        UsageQuery,
    ),
    (
        WorkerMutation,
        ManyWorkersMutation,
        SubjectMutation,
        ClaimMutation,
        DelegationMutation,
        ConfinedTokenMutation,
        TaskMutation,
        ScheduleMutation,
        ThrottleMutation,
    ),
    (WorkerSubscription, TaskSubscription),
    (
        VersionConflict,
        StaleFence,
        Refused,
        WorkerChanged,
        ClaimChanged,
        DelegationChanged,
        ScheduleChanged,
        ThrottleChanged,
    ),
)


def _root(name: str, description: str, groups: tuple[type, ...]) -> type:
    return strawberry.type(type(name, groups, {}), description=description)


def build_schema(*, worker_registry: bool = True) -> strawberry.Schema:
    extra = _REGISTRY if worker_registry else _Part((), (), (), ())
    query = _root(
        "Query", "Reads. Each needs the READ scope, unless it says more.", _ALWAYS.queries + extra.queries
    )
    return (strawberry.Schema if worker_registry else SchemaWithoutRegistry)(
        query=query,
        mutation=_root(
            "Mutation",
            "Writes. Each answers once its commit is durable.",
            _ALWAYS.mutations + extra.mutations,
        ),
        subscription=_root(
            "Subscription",
            "Live queries, and streams of changes that are ordered, resumable and gapless. Each needs READ.",
            (*_ALWAYS.subscriptions, *extra.subscriptions, live_subscription(query)),
        ),
        types=_ALWAYS.implementations + extra.implementations,
        config=StrawberryConfig(scalar_map=SCALARS),
    )
