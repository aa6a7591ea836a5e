"""Recorded calls over bare keep-alive connections, which cost far less than an HTTP library's."""

import asyncio
import re
import time
from dataclasses import replace

import orjson

from tests.chaos.history import Call
from tests.chaos.throttles import SETTINGS, setting_in
from tests.support.client import SHARED_INPUT_TYPES

CALL_SECONDS = 3
RETRY_SECONDS = 0.1
CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
INDETERMINATE = {"UNAVAILABLE", "OVERLOADED"}
ORDINARY_REFUSALS = {"STALE_FENCE", "REFUSED", "NO_CAPACITY", "ENDED"}
SELECTIONS = {
    "registerWorker": "worker { id }",
    "reportWorkerReadiness": "",
    "claimWorker": "claim { id }",
    "releaseClaim": "claim { id state }",
    "acquireLease": "lease { id }",
    "releaseLease": "lease { id state }",
    "startDelegation": "delegation { id } message { id }",
    "followUpDelegation": "message { id }",
    "beginRun": "run { id delegation { task { id title } } messages { kind } }",
    "continueRun": "run { id }",
    "settleRun": "run { id }",
    "submitTask": "task { id }",
    "cancelTask": "task { id }",
    "updateTask": "task { id }",
    "sendTaskMessage": "task { id }",
    "retryTasks": "changed",
    "putThrottle": "",
    "putSchedule": "",
    "triggerSchedule": "task { id }",
}
# Each batch, with the mutation that its items stand for.
BATCHES = {"beginRuns": "beginRun", "settleRuns": "settleRun", "submitTasks": "submitTask"}


def input_type(name):
    return SHARED_INPUT_TYPES.get(name, f"{name[0].upper()}{name[1:]}Input")


def mutation(name):
    single = BATCHES.get(name, name)
    is_list = name in ("settleRuns", "submitTasks")
    argument, type_ = ("inputs", f"[{input_type(single)}!]") if is_list else ("input", input_type(name))
    payload = f"{SELECTIONS[single]} cursor error {{ code ... on StaleFence {{ currentFence }} }}"
    return f"mutation (${argument}: {type_}!) {{ {name}({argument}: ${argument}) {{ {payload} }} }}"


MUTATIONS = {name: mutation(name) for name in [*SELECTIONS, *BATCHES]}
DOCUMENTS = MUTATIONS | {
    "worker": "query ($id: ID!) { worker(id: $id) { readiness { fence } concurrency { current } } }",
    "task": "query ($id: ID!) { task(id: $id) { state waitingOn { reason until throttle { name key } } } }",
    "tasks": "{ tasks(filter: {states: [QUEUED, SUSPENDED]}, first: 1) { totalCount } }",
}
# The principal of each mutation that takes something, so that the log says which one took it.
TAKERS = {
    "claimWorker": "claimWorker",
    "releaseClaim": "claimWorker",
    "acquireLease": "acquireLease",
    "releaseLease": "acquireLease",
}
OWNER = "beginRun"
PRINCIPALS = sorted({OWNER, *TAKERS.values(), *SETTINGS})


def principal_of(name, fields):
    return setting_in(fields) if name == "putThrottle" else TAKERS.get(name, OWNER)


def items_of(batch):
    """The single calls that a batch stands for, so that their checkers judge it too."""
    payloads = batch.answer and batch.answer["payloads"]
    if "inputs" in batch.input:
        inputs = batch.input["inputs"]
        pairs = zip(inputs, payloads or [None] * len(inputs), strict=True)
    else:  # The key is the batch's, and no one run's.
        pairs = [({"workerId": batch.input["workerId"]}, payload) for payload in payloads or ()]
    return [replace(batch, name=BATCHES[batch.name], input=input, answer=answer) for input, answer in pairs]


class Caller:
    """Makes one call at a time. It moves to another gateway after a failure, and now and then anyway."""

    def __init__(self, history, ports, tokens, random):
        self._history = history
        self._ports = ports
        self._tokens = tokens
        self._random = random
        self._reader = self._writer = None

    def disconnect(self):
        if self._writer:
            self._writer.transport.abort()
        self._reader = self._writer = None

    async def attempt(self, name, /, **fields):
        if self._random.random() < 0.01:
            self.disconnect()
        began = time.monotonic()
        try:
            async with asyncio.timeout(CALL_SECONDS + fields.get("waitMs", 0) / 1000):
                answer, failure = self._outcome_in(await self._post(name, fields), name)
        except (OSError, asyncio.IncompleteReadError):
            answer = failure = None
        call = Call(name, fields, began, time.monotonic(), answer, failure)
        for each in [call, *items_of(call)] if name in BATCHES else [call]:
            self._history.record(each)
            if each.refusal and each.refusal not in ORDINARY_REFUSALS:
                self._history.surprises.append(f"an unexpected refusal in {each}")
        if answer is None:
            self.disconnect()
            await asyncio.sleep(RETRY_SECONDS)
        return call

    async def insist(self, name, /, **fields):
        """Repeat the very same call, key and all, until it is answered."""
        while (call := await self.attempt(name, **fields)).answer is None:
            pass
        return call

    def _outcome_in(self, response, name):
        """Return the answer, and the code that came instead of one."""
        if errors := response.get("errors"):
            code = errors[0].get("extensions", {}).get("code")
            if code not in INDETERMINATE:
                self._history.surprises.append(f"{name} gave {errors}")
            return None, code
        answer = response["data"][name]
        if answer is None:
            self._history.surprises.append(f"{name} found nothing")
            return None, None
        for payload in answer if name in BATCHES else [answer]:
            if (code := (payload.get("error") or {}).get("code")) in INDETERMINATE:
                return None, code
        return {"payloads": answer} if name in BATCHES else answer, None

    async def _post(self, name, fields):
        if self._writer is None:
            port = self._random.choice(self._ports)
            self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        variables = {"input": fields} if name in MUTATIONS and "inputs" not in fields else fields
        body = orjson.dumps({"query": DOCUMENTS[name], "variables": variables})
        head = (
            "POST /graphql HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            f"Authorization: Bearer {self._tokens[principal_of(name, fields)]}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(head.encode() + body)
        length = CONTENT_LENGTH.search(await self._reader.readuntil(b"\r\n\r\n"))
        content = await self._reader.readexactly(int(length[1]))
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            return {"errors": [{"message": content}]}
