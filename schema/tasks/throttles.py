"""Throttles, their inputs and their changes."""

from datetime import datetime
from typing import Annotated

import strawberry

from muster.model import changes
from muster.model.work import throttles as model
from muster.model.work.throttles import ThrottleUse
from muster.schema.common import Change
from muster.schema.declarations import about, argument, resolved, shows
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.relations import Info

Key = Annotated[str | None, argument("Only those of this key. Null: those of all keys, and of none.")]


async def _counts(root: model.Throttle, info: Info, key: str | None) -> model.Throttle | model.Bucket:
    return root if key is None else await info.context.bucket(ThrottleUse(root.name, key))


@shows(model.Rate, "How many runs may begin in any window of time.")
class Rate:
    count: int = about("The runs.")
    per_seconds: int = about("The length of the window.")


@shows(model.Throttle, "Limits on the runs of the tasks that name it. Each key has them to itself.")
class Throttle:
    id: strawberry.ID = about("Its name, which is unique among the tenant's. `node` does not find it.")
    name: str = about("What tasks name it by.")
    max_running: int | None = about("The most open runs. 0 pauses it. Null: any number.")
    rate: Rate | None = about("The most runs that may begin. Null: any number.")

    @resolved(int, "The open runs of the tasks that name it.")
    @staticmethod
    async def running(root: model.Throttle, info: Info, key: Key = None) -> int:
        return (await _counts(root, info, key)).running

    @resolved(int, "The QUEUED tasks that name it, whatever they wait for.")
    @staticmethod
    async def queued(root: model.Throttle, info: Info, key: Key = None) -> int:
        return (await _counts(root, info, key)).queued


@shows(
    changes.ThrottleChanged,
    "A throttle was put or deleted, or began or ceased to hold tasks back. Each time that a key is "
    "freed, it costs a write for each different selector among the tasks that it held.",
)
class ThrottleChanged(Change):
    throttle_action: changes.ThrottleAction = about("What happened.")
    throttle_name: str = about("The throttle.")
    key: str | None = about("The key that is LIMITED or FREED. Null: tasks with none, or the whole throttle.")
    until: datetime | None = about(
        "When its rate lets the next run begin. Null unless LIMITED by that alone."
    )


@strawberry.input(description="How many runs may begin in any window of time.")
class RateInput:
    count: int = about(
        "At least 1. Above 100, a task may be held a hundredth of the window longer than it must. Runs "
        "that began before the throttle had a rate do not count."
    )
    per_seconds: int = about("From a second to a year.")


@strawberry.input(description="A throttle to make or change. A limit that is left out is left alone.")
class PutThrottleInput:
    name: str = about("What tasks name it by.")
    max_running: strawberry.Maybe[int | None] = about("The most open runs. 0 pauses it. Null: any number.")
    rate: strawberry.Maybe[RateInput | None] = about("The most runs that may begin. Null: any number.")

    def to_model(self) -> model.ThrottleEdits:
        edits: model.ThrottleEdits = {}
        if self.max_running:
            edits["max_running"] = self.max_running.value
        if self.rate:
            given = self.rate.value
            edits["rate"] = model.Rate(given.count, given.per_seconds) if given else None
        return edits


@strawberry.type(description="The result of putting or deleting a throttle.")
class ThrottlePayload(LoggedPayload):
    throttle: model.Throttle | None = outcome(Throttle | None, "The throttle as the write left it.")
