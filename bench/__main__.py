"""Measures Muster beside other GraphQL servers and job queues, and writes bench/results/."""

import argparse
import asyncio
import json
import math
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from bench import data, distance, flow, neighbour, report
from bench.peers import PEERS
from bench.rows import DISTANCE, NEIGHBOUR, ONE_GATEWAY, QUICK, ROWS, THROTTLED_PER_SECOND, Row, Sizes
from bench.servers import BENCH, COMMANDS, Server
from tests.upgrade.release import LATEST

RESULTS = BENCH / "results"
LOAD = BENCH / "load"
QUICK_WARNING = "A quick run shows only that everything works. Its figures and verdicts mean nothing.\n"
BURST_CAP_SECONDS = 6
# A measurement that overruns by this much is waiting for something that was lost.
PATIENCE_SECONDS = 60
PATIENCE_SECONDS_PER_JOB = 0.03


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return text.split(",")

    return names


def glossary(title: str, meanings: dict[str, str]) -> str:
    return f"{title}:\n" + "".join(f"  {name:15}{meaning}\n" for name, meaning in meanings.items())


def parse_options() -> argparse.Namespace:
    rows = {row.name: row.describe(Sizes()) for row in ROWS}
    servers = {name: report.label(name, Sizes()) for name in (*COMMANDS, ONE_GATEWAY, *PEERS)}
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"{glossary('rows', rows)}\n{glossary('servers', servers)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for flag, title, known in [("--only", "rows", rows), ("--servers", "servers", servers)]:
        meaning = f"some of the {title} below, with commas between"
        parser.add_argument(flag, type=names_among(known), default=known, help=meaning)
    parser.add_argument("--rounds", type=int, help="3 by default")
    parser.add_argument("--seconds", type=float, help="of each round, 1.5 by default")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the seeded data here, and reuse it")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that everything works")
    quick = parser.parse_args().quick
    parser.set_defaults(rounds=1 if quick else 3, seconds=0.2 if quick else 1.5)
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.seconds < math.inf:
        parser.error("--rounds and --seconds must be numbers above 0")
    if options.keep and options.keep.is_file():
        parser.error(f"--keep needs a folder, and {options.keep} is a file")
    if not any(set(row.servers) & set(options.servers) for row in ROWS if row.name in options.only):
        parser.error("none of these rows runs on any of these servers")
    options.sizes = QUICK if quick else Sizes()
    return options


def size_of(server: str, sizes: Sizes) -> data.Size:
    queues = sizes.workers // data.RACK_SIZE
    if server == "muster-large":
        return data.Size(sizes.large, queues, tasks=sizes.large)
    if server in ("muster-keyed", "muster-held"):
        return data.Size(
            sizes.workers, queues, queues, keys=sizes.keys, are_throttled=server == "muster-held"
        )
    if server == "release":
        return data.Size(sizes.workers, queues, tasks=0, revision=LATEST.revision)
    return data.Size(sizes.workers, queues, tasks=queues)


async def figures_from(
    command: Sequence[str | Path], row: Row, name: str, job: dict[str, object], options: argparse.Namespace
) -> report.Figures | None:
    """Runs a program that makes one measurement."""
    expected = options.sizes.jobs * PATIENCE_SECONDS_PER_JOB if row.name == "jobs" else 2 * options.seconds
    job = vars(options.sizes) | {"row": row.name, "clients": row.clients} | job
    try:
        answer = await asyncio.to_thread(
            subprocess.check_output,
            command,
            input=json.dumps(job).encode(),
            env=os.environ | {"PYTHONPATH": str(LOAD)},  # For phases.py, in each queue's own environment.
            timeout=expected + PATIENCE_SECONDS,
        )
    except subprocess.SubprocessError as error:
        print(f"{row.name:10}{name:14} failed: {error}", flush=True)
        return None
    figures = json.loads(answer)
    print(f"{row.name:10}{name:14}{figures['rate']:12,.0f}/s", flush=True)
    return figures


async def measure_peer(
    row: Row, name: str, databases: data.Databases, options: argparse.Namespace
) -> report.Figures | None:
    return await figures_from(PEERS[name], row, name, {"database": await databases.empty(name)}, options)


async def measure(
    row: Row, server: Server, databases: data.Databases, options: argparse.Namespace, *, is_first: bool
) -> report.Figures | None:
    if row.name == "sockets":  # A used process would fit the sockets into memory that it already holds.
        await server.stop()
    is_cold = is_first or server.process is None
    if server.process is None:
        await server.start()
    job = {
        "port": server.port,
        "pid": server.process.pid,
        "token": server.token,
        "workers": server.size.workers,
        "queues": server.size.queues,
        "seconds": options.seconds,
        "warm_up": options.seconds * (0.6 if is_cold else 0.1),
        "cap": BURST_CAP_SECONDS,
        "kinds": [kind.name for kind in data.KINDS],
        "skills": data.SKILLS,
        "unready_every": data.UNREADY_EVERY,
        "zones": data.ZONES,
        "rack_size": data.RACK_SIZE,
        "pool": "bench",
        "keys": server.size.keys,
        "are_throttled": server.size.are_throttled,
        "throttle": flow.THROTTLE,
        "capability": flow.CAPABILITY,
        "per_second": THROTTLED_PER_SECOND,
    }
    before = await databases.footprint(server.name) if row.name == "jobs" else None
    load = (server.python, LOAD / "muster_jobs.py") if row.name == "jobs" else ("node", LOAD / "main.mjs")
    figures = await figures_from(load, row, server.name, job, options)
    if figures is None:
        print(f"See {server.log}", flush=True)
        await server.stop()
        return None
    if before:
        after = await databases.footprint(server.name)
        figures["bytes_each"] = (after.bytes - before.bytes) / (after.runs - before.runs)
    if figures.get("capped") or row.name == "sockets":  # Its backlog would slow the next server.
        await server.stop()
    return figures


async def run(options: argparse.Namespace) -> tuple[report.Results, list[str]]:
    plan = {
        row: [name for name in row.servers if name in options.servers]
        for row in ROWS
        if row.name in options.only
    }
    async with AsyncExitStack() as stack:
        scratch, throwaway = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        databases = await stack.enter_async_context(data.databases_in(options.keep or throwaway))
        servers = {}
        shared = (name for row, names in plan.items() if row.name != DISTANCE for name in names)
        for name in dict.fromkeys(name for name in shared if name not in PEERS):
            servers[name] = Server(name, size_of(name, options.sizes), RESULTS / f"{name}.log")
            stack.push_async_callback(servers[name].stop)
            await servers[name].prepare(databases, scratch)

        results: report.Results = {}
        neighbours = []
        for row, names in plan.items():
            if row.name == NEIGHBOUR:  # It comes last, as it fills the database.
                neighbours = [
                    await neighbour.run(servers[name], options.seconds * options.rounds) for name in names
                ]
                continue
            if row.name == DISTANCE and names:
                results[row] = await distance.measure(names, row.clients, options.rounds, options.seconds)
                continue
            rounds = {name: [] for name in names}
            for number in range(min(options.rounds, row.most_rounds or options.rounds)):
                for name in names:
                    rounds[name].append(
                        await measure_peer(row, name, databases, options)
                        if name in PEERS
                        else await measure(row, servers[name], databases, options, is_first=number == 0)
                    )
            if names:
                results[row] = {name: report.medians(each) for name, each in rounds.items()}
        return results, neighbours


def main() -> None:
    options = parse_options()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if "sockets" in options.only and most_files < options.sizes.sockets + 200:
        raise SystemExit(f"The row `sockets` needs more open files than the hard limit of {most_files:,}.")
    RESULTS.mkdir(exist_ok=True)
    began = time.monotonic()
    results, neighbours = asyncio.run(run(options))
    conditions = (
        f"{options.sizes.workers:,} workers on {os.cpu_count()} cores. Medians of {options.rounds} "
        f"interleaved rounds of {options.seconds:g} s; the sockets are measured once, the jobs twice at most."
    )
    warnings = [QUICK_WARNING] if options.quick else []
    measured = [report.markdown(results, options.sizes, conditions)] if results else []
    table = "\n".join([*warnings, *measured, *neighbours])
    (RESULTS / "results.md").write_text(table)
    if results:
        (RESULTS / "results.svg").write_text(report.plot(results, options.sizes))
    print(f"\n{table}\nWrote results.md and results.svg to {RESULTS} after {time.monotonic() - began:.0f} s.")
    if any(None in servers.values() for servers in results.values()):
        raise SystemExit("A measurement failed.")


if __name__ == "__main__":
    main()
