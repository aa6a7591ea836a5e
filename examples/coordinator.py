"""A coordinator delegates two texts to two `muster work` processes, and collects their word counts.

    export MUSTER_URL=http://127.0.0.1:8080/graphql
    export MUSTER_TOKEN=...   # with the write and dispatch scopes
    python examples/coordinator.py [--freeze]

Both processes serve one worker, so either can take over from the other. With --freeze, one is frozen
mid-run: its work is delivered again, its late settle is refused, and each text is still counted once.
Use the Python that Muster is installed in. Each run makes workers of its own.
"""

import argparse
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

Json = dict[str, Any]

TEXTS = ["who can take work now", "and on which machine"]
PATIENCE = 60  # Seconds.
RUN = "run { id messages { kind body sourceRun { attempt outcome delegation { id } } } }"

# The workers' program. It waits for the file `go`, so that there is a mid-run to be frozen in.
COUNT_WORDS = """
import json, os, sys, time
[message] = json.load(sys.stdin)
print("counting", file=sys.stderr, flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
print(json.dumps({"words": len(message["body"].split())}))
"""


class StoppedError(Exception):
    """The example cannot go on."""


def is_loopback(url: str) -> bool:
    """A proxy cannot reach such a gateway, and must not be shown its token."""
    return bool(re.fullmatch(r"localhost|::1|127[.\d]+", urlsplit(url).hostname or ""))


def mutate(name: str, selection: str, **fields: Any) -> Json:
    document = f"""mutation ($input: {name[0].upper()}{name[1:]}Input!) {{
      payload: {name}(input: $input) {{ {selection} error {{ code message }} }}
    }}"""
    url = os.environ.get("MUSTER_URL", "http://127.0.0.1:8080/graphql")
    answer = httpx.post(
        url,
        headers={"Authorization": f"Bearer {os.environ['MUSTER_TOKEN']}"},
        json={"query": document, "variables": {"input": fields}},
        timeout=PATIENCE,
        verify=httpx.create_ssl_context(),  # Heeds SSL_CERT_FILE on loopback too.
        trust_env=not is_loopback(url),
    ).json()
    if "errors" in answer:
        raise StoppedError(f"{name}: {answer['errors'][0]['message']}")
    payload: Json = answer["data"]["payload"]
    if error := payload["error"]:
        raise StoppedError(f"{name}: {error['code']}: {error['message']}")
    return payload


def new_key() -> str:
    return secrets.token_hex(8)


def register(role: str, **fields: Any) -> str:
    worker_id = f"{role}-{new_key()}"
    subject = {"kind": "EXTERNAL_SYSTEM", "ref": worker_id}
    mutate("registerWorker", "", id=worker_id, kind="EXTERNAL_WORK_SYSTEM", subject=subject, **fields)
    return worker_id


def wait_for(what: str, has_happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not has_happened():
        if time.monotonic() > deadline:
            raise StoppedError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)


class Counter:
    """A `muster work` process, and its log."""

    def __init__(self, worker_id: str, log: Path) -> None:
        self.log = log
        options = ["--worker", worker_id, "--ttl", "4", "--concurrency", "1"]
        command = [sys.executable, "-m", "muster.cli", "work", *options]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(  # noqa: S603
                [*command, "--", sys.executable, "-c", COUNT_WORDS], cwd=log.parent, stderr=stderr
            )

    def said(self, text: str) -> str | None:
        if self.process.poll() is not None:
            raise StoppedError(f"muster work exited: {self.log.read_text()}")
        return next((line for line in self.log.read_text().splitlines() if text in line), None)


@contextmanager
def counting(worker_id: str, log: Path) -> Iterator[Counter]:
    counter = Counter(worker_id, log)
    try:
        yield counter
    finally:
        counter.process.send_signal(signal.SIGCONT)
        counter.process.terminate()
        counter.process.wait()


class Coordinator:
    """A worker too: children report to the inbox of the delegation that it runs."""

    def __init__(self) -> None:
        self.id = register("coordinator")
        self.texts: dict[str, str] = {}
        self.completions = 0
        mutate("reportWorkerReadiness", "", id=self.id, fence=1, ready=True)
        root = mutate("startDelegation", "delegation { id }", key=new_key(), workerId=self.id, body=TEXTS)
        self.delegation_id = root["delegation"]["id"]

    def delegate(self, worker_id: str) -> None:
        run = mutate("beginRun", RUN, key=new_key(), workerId=self.id)["run"]
        for number, text in enumerate(run["messages"][0]["body"]):
            child = mutate(
                "startDelegation",
                "delegation { id }",
                key=f"text-{number}",  # A second attempt at this run would find the same children.
                workerId=worker_id,
                parentRunId=run["id"],
                lifecycle="ASSIGNMENT",
                body=text,
            )
            self.texts[child["delegation"]["id"]] = text
            print(f"delegated {text!r}")
        self.settle(run)

    def collect(self, wait_ms: int = 1000) -> int:
        """Reads the inbox, and returns the number of completions so far."""
        if run := mutate("beginRun", RUN, key=new_key(), workerId=self.id, waitMs=wait_ms)["run"]:
            for message in run["messages"]:
                source = message["sourceRun"]
                text = self.texts[source["delegation"]["id"]]
                print(f"{source['outcome']} {text!r} on attempt {source['attempt']}: {message['body']}")
                self.completions += 1
            self.settle(run)
        return self.completions

    def settle(self, run: Json) -> None:
        mutate("settleRun", "", id=run["id"], outcome="COMPLETED", disposition="WAITING")


def coordinate(scratch: Path, *, freeze: bool) -> None:
    coordinator = Coordinator()
    worker_id = register("counter", maxConcurrent=2)
    coordinator.delegate(worker_id)
    with counting(worker_id, scratch / "1.log") as first, counting(worker_id, scratch / "2.log") as second:
        wait_for("both processes to take a run", lambda: first.said("counting") and second.said("counting"))
        if freeze:
            first.process.send_signal(signal.SIGSTOP)
            print("froze the first process mid-run")
        (scratch / "go").touch()
        wait_for("both completions", lambda: coordinator.collect() >= len(TEXTS))
        if freeze:
            first.process.send_signal(signal.SIGCONT)
            wait_for("the late settle", lambda: first.said("settle was refused"))
            print(f"thawed, it says: {first.said('settle was refused')}")
    print(f"the coordinator got {coordinator.collect(wait_ms=0)} completions")
    mutate("stopDelegation", "", key=new_key(), id=coordinator.delegation_id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--freeze", action="store_true", help="freeze one process mid-run")
    freeze = parser.parse_args().freeze
    if not os.environ.get("MUSTER_TOKEN"):
        sys.exit("Set MUSTER_TOKEN to a token with the write and dispatch scopes.")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            coordinate(Path(scratch), freeze=freeze)
    except StoppedError as error:
        sys.exit(f"The coordinator stopped: {error}")
    except (httpx.HTTPError, ValueError) as error:
        sys.exit(f"The coordinator stopped: {error}. Set MUSTER_URL to a running gateway's endpoint.")


if __name__ == "__main__":
    main()
