"""A PostgreSQL with its stock settings, and databases of seeded workers and tasks."""

import asyncio
import os
import secrets
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from bench import flow
from bench.backlog import insert_tasks
from muster.model.callers import DEFAULT_TENANT
from muster.model.subjects import SubjectKind
from muster.model.workers import Capability, Worker, WorkerKind, hash_capabilities
from muster.store import tables
from muster.store.migrations.scripts import upgrade_to
from muster.store.queries.workers import WORKERS
from muster.store.store import open_store
from tests.support.programs import free_port

PRINCIPAL = "dispatcher"
# Worker n takes each trait by a remainder of n. The divisors are coprime, so the traits are independent.
KINDS = [kind for kind in WorkerKind if kind is not WorkerKind.AI_AGENT]
SKILLS = [f"skill-{number}" for number in range(7)]
UNREADY_EVERY = 11
ZONES = 13
RACK_SIZE = 100
_LABELS = {"rack": f"CAST(n / {RACK_SIZE} AS text)", "zone": f"CAST(n % {ZONES} AS text)"}
_VARIANTS = len(KINDS) * len(SKILLS) * UNREADY_EVERY

_NUMBERED = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
    named AS (SELECT n, 'w' || substr(CAST(10000000 + n AS text), 2) AS name FROM numbers)
"""
_OWN_COLUMNS = {
    "tenant": f"'{DEFAULT_TENANT}'",
    "id": "name",
    "subject_ref": "name",
    "display_name": "'Worker ' || n",
    "search_text": "name || 'X' || name || 'Xworker ' || n",
    "labels": "'[' || {} || ']'".format(
        " || ',' || ".join(
            f"""'{{"key":"{key}","value":"' || {value} || '"}}'""" for key, value in _LABELS.items()
        )
    ),
}
_MULTIPLY = f"""{_NUMBERED}
    INSERT INTO workers ({{names}}) SELECT {{values}}
    FROM named CROSS JOIN workers WHERE tenant = 'variants' AND id = CAST(n % {_VARIANTS} AS text) ORDER BY n
"""
_GRANT_SKILLS = f"""{_NUMBERED}
    INSERT INTO worker_capabilities (tenant, ref, worker_id)
    SELECT '{DEFAULT_TENANT}', 'skill-' || (n % {len(SKILLS)}), name FROM named
"""
_GRANT_LABELS = [
    f"""{_NUMBERED}
    INSERT INTO worker_labels (tenant, key, worker_id, value)
    SELECT '{DEFAULT_TENANT}', '{key}', name, {value} FROM named"""
    for key, value in _LABELS.items()
]
_GROWING_TABLES = """
    SELECT array_agg(CAST(tablename AS text)) FROM pg_tables
    WHERE schemaname = 'public' AND tablename NOT LIKE 'worker%'
"""


class Size(NamedTuple):
    workers: int
    queues: int
    tasks: int
    revision: str = "head"
    """An earlier one gets the workers alone."""
    keys: int = 0
    """Fairness keys, each with tasks beside those."""
    are_throttled: bool = False


class Footprint(NamedTuple):
    runs: int
    bytes: int


def _variant(number: int) -> dict[str, object]:
    now = datetime.now(UTC)
    capabilities = (Capability(SKILLS[number % len(SKILLS)], "1"),)
    ready = number % UNREADY_EVERY != 0
    worker = Worker(
        id=str(number),
        kind=KINDS[number % len(KINDS)],
        subject_kind=SubjectKind.EXTERNAL_SYSTEM,
        subject_ref=str(number),
        owning_principal=PRINCIPAL,
        registration=secrets.token_hex(32),
        created_at=now,
        updated_at=now,
        capabilities=capabilities,
        capability_hash=hash_capabilities(capabilities),
        ready=ready,
        readiness_reason=None if ready else "busy",
        fence=1,
        heard_at=now,
    )
    return {"tenant": "variants", **WORKERS.columns(worker)}


def _insert_workers(connection: sa.Connection, count: int) -> None:
    """Muster's own code makes one row of each variant, and SQL multiplies them."""
    for index in tables.workers.indexes:
        index.drop(connection)
    names = [column["name"] for column in sa.inspect(connection).get_columns("workers")]
    variants = [_variant(number) for number in range(_VARIANTS)]
    connection.execute(WORKERS.table.insert(), [{name: each[name] for name in names} for each in variants])
    values = ", ".join(_OWN_COLUMNS.get(name, name) for name in names)
    for statement in (_MULTIPLY.format(names=", ".join(names), values=values), _GRANT_SKILLS, *_GRANT_LABELS):
        connection.execute(sa.text(statement), {"count": count})
    connection.execute(tables.workers.delete().where(WORKERS.c.tenant == "variants"))
    for index in tables.workers.indexes:
        index.create(connection)


async def _seed(url: str, driver: str, size: Size) -> None:
    print(f"Seeding {size.workers:,} workers and {size.tasks:,} tasks through {driver}", flush=True)
    if size.revision == "head":
        async with open_store(url) as store:
            await store.head(DEFAULT_TENANT)
    engine = create_async_engine(url.replace(":", f"+{driver}:", 1))
    async with engine.begin() as connection:
        await connection.run_sync(upgrade_to, size.revision)
        await connection.run_sync(_insert_workers, size.workers)
        if size.tasks:
            await connection.run_sync(insert_tasks, PRINCIPAL, size.queues, size.tasks // size.queues)
    if size.keys:
        print(f"Submitting tasks for {size.keys:,} keys", flush=True)
        await flow.submit_for_keys(url, PRINCIPAL, size.keys, are_throttled=size.are_throttled)
    async with engine.begin() as connection:
        for statement in flow.MULTIPLY if size.are_throttled else ():
            await connection.execute(sa.text(statement))
    await engine.dispose()


class Databases:
    """Gives each server a fresh copy of a template, which is seeded once and stays in `folder`."""

    def __init__(self, folder: Path, server_url: str) -> None:
        self._folder = folder
        self._server_url = server_url

    async def postgres(self, name: str, size: Size) -> str:
        template = f"workers_{size.workers}_at_{size.revision}_keys_{size.keys}_{size.are_throttled:d}"
        if not await self._run(f"SELECT 1 FROM pg_database WHERE datname = '{template}'"):
            # Renamed when whole, so that an interrupted run leaves no half template.
            await self._run("DROP DATABASE IF EXISTS seeding")
            await self._run("CREATE DATABASE seeding")
            await _seed(f"{self._server_url}/seeding", "asyncpg", size)
            await self._run("VACUUM ANALYZE", "seeding")
            await self._run(f"ALTER DATABASE seeding RENAME TO {template}")
        await self._run(f'DROP DATABASE IF EXISTS "{name}"')
        await self._run(f'CREATE DATABASE "{name}" TEMPLATE {template} STRATEGY FILE_COPY')
        return f"{self._server_url}/{name}"

    async def empty(self, name: str) -> str:
        await self._run(f'DROP DATABASE IF EXISTS "{name}"')
        await self._run(f'CREATE DATABASE "{name}"')
        return f"{self._server_url}/{name}"

    async def sqlite(self, scratch: Path, size: Size) -> str:
        template = self._folder / f"workers_{size.workers}.db"
        if not template.exists():
            await _seed(f"sqlite:///{scratch}/seeding.db", "aiosqlite", size)
            shutil.move(scratch / "seeding.db", template)
        return str(shutil.copy(template, scratch / "muster.db"))

    async def footprint(self, name: str) -> Footprint:
        """It packs the tables, since the room that dead rows take is used again."""
        growing = await self._run(_GROWING_TABLES, name)
        size = f"SELECT sum(pg_total_relation_size(each))::bigint FROM unnest(ARRAY{growing}) AS each"
        await self._run(f"VACUUM FULL {', '.join(growing)}", name)
        return Footprint(await self._run("SELECT count(*) FROM runs", name), await self._run(size, name))

    async def _run(self, statement: str, database: str = "postgres") -> object:
        connection = await asyncpg.connect(f"{self._server_url}/{database}")
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()


@asynccontextmanager
async def databases_in(folder: Path) -> AsyncIterator[Databases]:
    debian_folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join([*debian_folders, *os.get_exec_path()]))
    if pg_ctl is None:
        raise SystemExit("The benchmark needs PostgreSQL 15 or later, and `pg_ctl` is not installed.")
    owner = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    async def control(*arguments: str) -> None:
        command = [pg_ctl, "--silent", "--pgdata=postgres", *arguments]
        await asyncio.to_thread(subprocess.run, command, cwd=folder, user=owner, check=True)

    password = folder / "password"
    if not password.exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        if any(folder.iterdir()):
            raise SystemExit(f"{folder} holds other files. Give --keep a folder of its own.")
        password.write_text(secrets.token_hex(16))
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(password, owner)
        await control("init", "-o", "-U muster -A scram-sha-256 --pwfile=password -E UTF8 --locale=C -N")
    port = free_port()
    await control("start", "--log=postgres.log", "-o", f"-h 127.0.0.1 -p {port} -k '' -N 300")
    try:
        yield Databases(folder, f"postgresql://muster:{password.read_text()}@127.0.0.1:{port}")
    finally:
        await control("stop", "--mode=fast")
