"""Shorthands for delegations and their runs."""

import secrets

from tests.support.pools import succeeded_with
from tests.support.waiting import eventually
from tests.support.workers import register, report

MESSAGE_FIELDS = "id sequence kind state body sourceRun { id outcome }"
RUN_FIELDS = f"""
    id attempt outcome disposition result abortRequested budgetExhausted usage {{ tokens }}
    delegation {{ id state }} messages {{ {MESSAGE_FIELDS} }}
    claim {{ id state expiresAt definition {{ version }} lease {{ id state }} }}
"""
DELEGATION_FIELDS = f"""
    id state depth watermark parent {{ id }} definition {{ version }} grant {{ tools maxDepth }}
    usage {{ tokens }} run {{ id outcome result abortRequested }} messages(first: 100) {{ {MESSAGE_FIELDS} }}
    acceptedMessage {{ sequence }} appliedMessage {{ sequence }} pendingMessage {{ sequence }}
"""
RECEIPT = f"cursor delegation {{ {DELEGATION_FIELDS} }} message {{ {MESSAGE_FIELDS} }}"
RUN = f"cursor run {{ {RUN_FIELDS} }}"
HISTORY_FIELDS = "cursor ... on DelegationChanged { delegationAction delegationState update }"


def code_of(payload):
    assert payload["error"], payload
    return payload["error"]["code"]


def of_messages(holder, field):
    return [message[field] for message in holder["messages"]]


def keyed(fields):
    return {"key": secrets.token_hex(8)} | fields


class Desk:
    """One caller's dealings with one worker. The `try_` methods return payloads, refused or not."""

    def __init__(self, client, worker_id):
        self.client = client
        self.worker_id = worker_id

    @classmethod
    async def open(cls, client, **fields):
        """Register a worker and report it ready."""
        worker = await register(client, **fields)
        succeeded_with(await report(client, worker["id"], 1), "worker")
        return cls(client, worker["id"])

    def seen_by(self, client):
        return Desk(client, self.worker_id)

    async def try_start(self, body="first", **fields):
        fields = keyed(fields)
        return await self.client.mutate(
            "startDelegation", RECEIPT, workerId=self.worker_id, body=body, **fields
        )

    async def start(self, body="first", **fields):
        return succeeded_with(await self.try_start(body, **fields), "delegation")

    async def try_follow_up(self, delegation, body="next", **fields):
        fields = keyed(fields)
        return await self.client.mutate(
            "followUpDelegation", RECEIPT, id=delegation["id"], body=body, **fields
        )

    async def follow_up(self, delegation, body="next", **fields):
        return succeeded_with(await self.try_follow_up(delegation, body, **fields), "message")

    async def try_cancel(self, message):
        return await self.client.mutate("cancelMessage", RECEIPT, id=message["id"])

    async def cancel(self, message):
        return succeeded_with(await self.try_cancel(message), "delegation")

    async def try_stop(self, delegation, **fields):
        fields = keyed({"waitMs": 0} | fields)
        return await self.client.mutate("stopDelegation", RECEIPT, id=delegation["id"], **fields)

    async def stop(self, delegation, **fields):
        return succeeded_with(await self.try_stop(delegation, **fields), "delegation")

    async def try_begin(self, **fields):
        return await self.client.mutate("beginRun", RUN, workerId=self.worker_id, **keyed(fields))

    async def begin(self, **fields):
        return succeeded_with(await self.try_begin(**fields), "run")

    async def running(self, body="first", **fields):
        """Start a delegation and begin its run. Return both."""
        return await self.start(body, **fields), await self.begin()

    async def try_carry_on(self, run, **fields):
        return await self.client.mutate("continueRun", RUN, id=run["id"], **keyed(fields))

    async def carry_on(self, run, **fields):
        return succeeded_with(await self.try_carry_on(run, **fields), "run")

    async def try_settle(self, run, outcome="COMPLETED", **fields):
        return await self.client.mutate("settleRun", RUN, id=run["id"], outcome=outcome, **fields)

    async def settle(self, run, outcome="COMPLETED", **fields):
        return succeeded_with(await self.try_settle(run, outcome, **fields), "run")

    async def lose(self, run):
        """End the run's claim, and return the claim's state."""
        payload = await self.client.mutate("releaseClaim", "claim { state }", id=run["claim"]["id"])
        return succeeded_with(payload, "claim")["state"]

    async def read(self, delegation, selection=DELEGATION_FIELDS):
        document = f"query ($id: ID!) {{ delegation(id: $id) {{ {selection} }} }}"
        return (await self.client.query(document, id=delegation["id"]))["delegation"]

    async def until(self, delegation, state):
        async def in_state():
            current = await self.read(delegation)
            return current["state"] == state and current

        return await eventually(in_state)

    async def history(self, delegation):
        return (await self.read(delegation, f"history(first: 200) {{ {HISTORY_FIELDS} }}"))["history"]

    async def actions(self, delegation):
        return [change["delegationAction"] for change in await self.history(delegation)]
