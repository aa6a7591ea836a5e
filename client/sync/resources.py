"""Tasks, throttles, schedules, webhooks, delegations and leases, for blocking code."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, overload

from muster.client.background import Blocker
from muster.client.delegations import DelegationRecord, Delegations
from muster.client.leases import Lease, LeaseRecord
from muster.client.schedules import Schedules
from muster.client.sync.wrappers import Wrapper, blocking, iterating, public_fields, same
from muster.client.tasks import Task, TaskRecord, Tasks
from muster.client.throttles import Throttles
from muster.client.webhooks import Webhooks

T = TypeVar("T")


@dataclass(frozen=True)
class _Record:
    _wrapped: Any = field(repr=False, compare=False)
    _block: Blocker = field(repr=False, compare=False)

    @classmethod
    def of(cls, wrapped: object, block: Blocker) -> Self:
        return cls(**public_fields(wrapped), _wrapped=wrapped, _block=block)


class _Work(_Record):
    @overload
    def result(self) -> Any: ...
    @overload
    def result(self, *, timeout: float | None) -> Any: ...
    @overload
    def result(self, returns: type[T], *, timeout: float | None = None) -> T: ...
    def result(self, returns: Any = None, *, timeout: float | None = None) -> Any:
        """Waits for the result. Raises `NotCompleted`, or after `timeout` seconds `TimeoutError`."""
        return self._block(self._wrapped.result(returns), timeout)


@dataclass(frozen=True)
class SyncTask(_Work, TaskRecord):
    send = blocking(Task.send, lambda task, block: _sync_task(task, block))  # noqa: PLW0108  Defined below.
    updates = iterating(Task.updates, same)
    create_token = blocking(Task.create_token, same)
    waiting_on = blocking(Task.waiting_on, same)


def _sync_task(task: Task, block: Blocker) -> SyncTask:
    return SyncTask.of(task, block)


@dataclass(frozen=True)
class SyncDelegation(_Work, DelegationRecord):
    pass


@dataclass(frozen=True)
class SyncLease(_Record, LeaseRecord):
    poison = blocking(Lease.poison, same)


class SyncTasks(Wrapper[Tasks]):
    submit = blocking(Tasks.submit, SyncTask.of)
    get = blocking(Tasks.get, SyncTask.of)
    list = iterating(Tasks.list, SyncTask.of)
    send = blocking(Tasks.send, SyncTask.of)
    update = blocking(Tasks.update, SyncTask.of)
    cancel = blocking(Tasks.cancel, SyncTask.of)
    cancel_all = blocking(Tasks.cancel_all, same)
    retry = blocking(Tasks.retry, same)


class SyncThrottles(Wrapper[Throttles]):
    put = blocking(Throttles.put, same)
    list = iterating(Throttles.list, same)
    delete = blocking(Throttles.delete, same)


class SyncSchedules(Wrapper[Schedules]):
    put = blocking(Schedules.put, same)
    get = blocking(Schedules.get, same)
    list = iterating(Schedules.list, same)
    next_times = blocking(Schedules.next_times, same)
    pause = blocking(Schedules.pause, same)
    resume = blocking(Schedules.resume, same)
    trigger = blocking(Schedules.trigger, SyncTask.of)
    delete = blocking(Schedules.delete, same)


class SyncWebhooks(Wrapper[Webhooks]):
    put = blocking(Webhooks.put, same)
    list = iterating(Webhooks.list, same)
    pause = blocking(Webhooks.pause, same)
    resume = blocking(Webhooks.resume, same)
    delete = blocking(Webhooks.delete, same)


class SyncDelegations(Wrapper[Delegations]):
    start = blocking(Delegations.start, SyncDelegation.of)
    send = blocking(Delegations.send, SyncDelegation.of)
    stop = blocking(Delegations.stop, SyncDelegation.of)
    get = blocking(Delegations.get, SyncDelegation.of)
    list = iterating(Delegations.list, SyncDelegation.of)
