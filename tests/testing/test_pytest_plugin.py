"""The fixtures, as pytest finds them in somebody else's project."""

import re
import sys

import pytest

from tests.docs.manual import ROOT, blocks
from tests.support.programs import run_program, succeeded

pytestmark = pytest.mark.heavy

# Each test leaves an idle connection, which only the test's own loop can close.
TESTS = """
import pytest

{mark}

@pytest.mark.parametrize("body", ["first", "second"])
async def test_each_has_its_own_gateway(muster, muster_gateway, body):
    await muster.tasks.submit(body)
    assert [task.body async for task in muster.tasks.list()] == [body]
    assert muster.transport.url == muster_gateway.url
"""
ASYNCIO, ANYIO = "pytestmark = pytest.mark.asyncio", "pytestmark = pytest.mark.anyio"


@pytest.fixture
def run_pytest(tmp_path):
    async def run(source, *options, fixture_loop="function"):
        (tmp_path / "test_mine.py").write_text(source)
        (tmp_path / "pytest.ini").write_text(f"[pytest]\nasyncio_default_fixture_loop_scope = {fixture_loop}")
        strictness = ("-W", "error", "-W", "ignore:Unknown config option")
        command = (sys.executable, "-m", "pytest", "-q", "-rs", *strictness, *options)
        return await run_program(*command, cwd=tmp_path, timeout=200)

    return run


@pytest.mark.parametrize(
    ("mark", "options"),
    [
        pytest.param(ASYNCIO, ["-p", "no:anyio"], id="strict"),
        pytest.param("", ["--asyncio-mode=auto"], id="auto"),
        pytest.param(
            "", ["--asyncio-mode=auto", "-o", "asyncio_default_test_loop_scope=session"], id="session"
        ),
        pytest.param(f"{ASYNCIO}(loop_scope='module')", [], id="module"),
        pytest.param(ANYIO, ["-p", "no:asyncio"], id="anyio alone"),
        pytest.param(ANYIO, [], id="anyio beside strict"),
    ],
)
async def test_the_client_is_on_the_loop_of_its_test(run_pytest, mark, options):
    assert "2 passed" in succeeded(await run_pytest(TESTS.format(mark=mark), *options))


async def test_the_default_loop_of_fixtures_does_not_matter(run_pytest):
    assert "2 passed" in succeeded(await run_pytest(TESTS.format(mark=ASYNCIO), fixture_loop="session"))


@pytest.mark.smoke
async def test_the_manuals_examples_pass(run_pytest):
    source = "\n".join(blocks("python", [ROOT / "docs/how-to/test-your-workers.md"]).values())

    assert "2 passed" in succeeded(await run_pytest(source))


async def test_a_projects_own_fixtures_may_build_on_it_or_replace_it(run_pytest):
    source = """
import pytest

@pytest.fixture
async def task(muster):
    return await muster.tasks.submit("job")

async def test_built_on(muster, task):
    assert (await muster.tasks.get(task.id)).body == "job"

class TestReplaced:
    @pytest.fixture
    def muster(self):
        return "mine"

    def test_it(self, muster):
        assert muster == "mine"
"""
    assert "2 passed" in succeeded(await run_pytest(source, "--asyncio-mode=auto"))


async def test_a_test_that_cannot_use_the_client_is_told_why(run_pytest):
    source = """
import pytest

def test_plain(muster):
    pass

@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_on_trio(muster, anyio_backend):
    pass

@pytest.mark.anyio
@pytest.mark.asyncio
async def test_on_both(muster):
    pass
"""
    output = (await run_pytest(source)).stdout

    assert "1 skipped, 2 errors" in output
    assert "is for an async test" in output
    assert "Both pytest-asyncio and anyio" in output
    assert "runs on asyncio alone" in output


async def test_a_project_that_does_not_use_it_loads_nothing_else_of_muster(run_pytest):
    source = "import sys\ndef test_it(): print(*sys.modules)"

    loaded = succeeded(await run_pytest(source, "-s")).split()

    assert {name for name in loaded if re.match(r"muster\b", name)} == {
        "muster",
        "muster.testing",
        "muster.testing.gateways",
        "muster.testing.pytest_plugin",
    }
