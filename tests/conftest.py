"""Fixtures: real gateways on both databases, and a fresh tenant for each test."""

import asyncio
import gc
import io
import os
import signal
import sys
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import pytest

from muster.cli import main

# At Python's default thresholds, collections take much of the time of the imports.
gc.set_threshold(20_000, 20, 20)
# Must come before the helpers are imported, so that their assertions show values too.
pytest.register_assert_rewrite("tests.support", "tests.tasks.naive", "tests.flow.naive")

from tests.support.databases import Databases  # noqa: E402
from tests.support.fallbacks import only_compiled  # noqa: E402
from tests.support.gateway import EmbeddedGateway, Gateway  # noqa: E402
from tests.support.programs import Finished  # noqa: E402

TESTS = Path(__file__).parent
# Every test in these folders, or with one of these fixtures, runs programs of its own.
HEAVY_FOLDERS = ["browser", "clients", "deploy", "examples", "work"]
HEAVY_FIXTURES = {"containers", "hosts", "launch", "sshd", "start_gateway"}
# Their tests drive the dashboard, the client and the command, whose every document must be compiled.
OWN_CLIENTS = ["browser", "cli", "client", "work"]


def pytest_configure():
    # The developer's own settings, such as MUSTER_DATABASE, must not reach a test.
    for name in [name for name in os.environ if name.startswith("MUSTER_")]:
        del os.environ[name]
    os.environ.pop("TRACEPARENT", None)
    # A terminated run unwinds like an interrupted one, and so stops its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A run in the background starts with Ctrl-C ignored, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def is_in(path, folders):
    return str(path).startswith(tuple(f"{TESTS}/{folder}/" for folder in folders))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    mark_heavy(items)
    yield  # Here `-m` selects, and pytest groups the tests that share a fixture.
    # A test that needs a longer time limit goes first, so that the run does not end by waiting for it alone.
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


def mark_heavy(items):
    """Marks the tests that are heavy by a rule. CONTRIBUTING.md says which others should be marked."""
    ids = {item.nodeid for item in items}

    def is_postgres_twin(item):
        test, bracket, parameters = item.nodeid.partition("[")
        return "postgres" in parameters and test + bracket + parameters.replace("postgres", "sqlite") in ids

    for item in items:
        if (
            is_in(item.path, HEAVY_FOLDERS)
            or HEAVY_FIXTURES.intersection(item.fixturenames)
            or (is_postgres_twin(item) and not is_in(item.path, ["store"]))
        ):
            item.add_marker("heavy")


def pytest_collection_finish():
    # As in `muster serve`: what has been imported lives for ever, and need not be searched for garbage.
    gc.freeze()


def fail_if_skipped_under_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped under CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_under_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_under_ci((yield))


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
async def databases(tmp_path_factory):
    async with Databases(tmp_path_factory) as databases:
        yield databases


@pytest.fixture(scope="session")
async def postgres(databases):
    """The cluster that the whole run shares."""
    return await databases.cluster()


@pytest.fixture(scope="session")
async def shared_gateway_on(databases, tmp_path_factory):
    """Keeps one gateway per backend for the whole run, in whatever order the tests come."""
    gateways = {}

    async def gateway_on(backend):
        if backend not in gateways:
            database = await stack.enter_async_context(databases.migrated(backend))
            gateway = Gateway(tmp_path_factory.mktemp("gateway"), database)
            await stack.enter_async_context(aclosing(gateway))
            await gateway.start()
            gateways[backend] = gateway
        return gateways[backend]

    async with AsyncExitStack() as stack:
        yield gateway_on


@pytest.fixture(scope="session")
async def gateway(shared_gateway_on, backend):
    """A gateway with default settings. Tests share it, so none may stop it."""
    return await shared_gateway_on(backend)


@pytest.fixture
async def cleanup():
    """One stack for a test's databases and gateways, so that a gateway ends before its database."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def database(databases, backend, cleanup):
    """A database of the test's own, with Muster's tables and no rows."""
    return await cleanup.enter_async_context(databases.migrated(backend))


@pytest.fixture
async def empty_database(databases, backend, cleanup):
    return await cleanup.enter_async_context(databases.empty(backend))


@pytest.fixture
async def sqlite_database(databases, cleanup):
    """Like `database`, for a test in which the kind of storage plays no part."""
    return await cleanup.enter_async_context(databases.migrated("sqlite"))


@pytest.fixture
def start_gateway(cleanup, tmp_path_factory):
    """Starts a process to kill, signal or read the output of. It takes the options of `Gateway`."""

    async def start(database, **options):
        gateway = Gateway(tmp_path_factory.mktemp("gateway"), database, **options)
        await cleanup.enter_async_context(aclosing(gateway))
        await gateway.start()
        cleanup.callback(lambda: print(gateway.output()))  # pytest shows it if the test failed.
        return gateway

    return start


@pytest.fixture
def watch_fallbacks(request, cleanup):
    """In a test of `OWN_CLIENTS`, holds a gateway to `only_compiled` until the end."""

    async def watch(gateway):
        if is_in(request.path, OWN_CLIENTS):
            await cleanup.enter_async_context(only_compiled(gateway))

    return watch


@pytest.fixture
def embed_gateway(cleanup, tmp_path_factory, watch_fallbacks):
    """Starts a gateway of the test's own, in this process. It takes the options of `EmbeddedGateway`."""

    async def start(database, **options):
        gateway = EmbeddedGateway(tmp_path_factory.mktemp("gateway"), database, **options)
        await cleanup.enter_async_context(aclosing(gateway))
        await gateway.start()
        await watch_fallbacks(gateway)
        return gateway

    return start


@pytest.fixture
def call_cli(monkeypatch, capsys):
    """Like `run_cli`, but in this process, which spares the seconds of a start. One call at a time."""
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.

    def exit_status():
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code

    async def call(*args, stdin=""):
        monkeypatch.setattr(sys, "argv", ["muster", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        return Finished(await asyncio.to_thread(exit_status), *capsys.readouterr())

    return call


@pytest.fixture
async def tenant(gateway, watch_fallbacks):
    await watch_fallbacks(gateway)
    earlier_log = len(gateway.stderr())
    yield gateway.tenant()
    print(gateway.stderr()[earlier_log:])  # pytest shows it if the test failed.


@pytest.fixture
async def client(tenant):
    return await tenant.client()
