"""Muster, built and installed as a user would, outside the checkout and with no network."""

import importlib.metadata
import shutil
import sys
import sysconfig
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.docs.manual import block
from tests.support.programs import require_program, run_program, succeeded

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCE_FOLDERS = [path.name for path in (ROOT / ".src" / "muster").iterdir() if path.is_symlink()]
GRAPHIQL_FILES = Path("gateway/dashboard/static/graphiql/vendor")


@dataclass(frozen=True)
class Installation:
    program: Path
    site_packages: Path
    added_names: set[str]
    is_from_git: bool


def distributions_for(requirements):
    """Map each name to its installed distribution, for `requirements` and all that they require."""
    found, seen = {}, set()
    pending = [Requirement(text) for text in requirements]
    while pending:
        requirement = pending.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        distribution = importlib.metadata.distribution(requirement.name)
        assert distribution.version in requirement.specifier, f"{requirement} is not met"
        found[distribution.name] = distribution
        extras = requirement.extras | {""}
        for needed in map(Requirement, distribution.requires or ()):
            if needed.marker is None or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
                pending.append(needed)
    return found


def link_requirements(requirements, folder):
    """Lend `folder` just these packages from this environment, so that an undeclared import fails."""
    for distribution in distributions_for(requirements).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (folder / name).symlink_to(distribution.locate_file(name))


async def wheel_built_from_sdist(source, scratch):
    # Given no format, `build` makes the sdist and then the wheel from that.
    succeeded(await run_program(sys.executable, "-m", "build", "--no-isolation", "-o", scratch, source))
    [wheel] = scratch.glob("*.whl")
    return wheel


async def git_url(source, _scratch):
    git = require_program("git")
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "--all"], [*identity, "commit", "--message", "Snapshot"]):
        succeeded(await run_program(git, *command, cwd=source))
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[wheel_built_from_sdist, git_url])
async def installation(request, tmp_path_factory):
    source, prefix, build_tools, scratch = map(tmp_path_factory.mktemp, ("source", "venv", "tools", "dist"))
    litter = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "node_modules")
    shutil.copytree(ROOT, source, symlinks=True, ignore=litter, dirs_exist_ok=True)
    target = await request.param(source, scratch)

    venv.create(prefix, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    link_requirements(PROJECT["project"]["dependencies"], site_packages)
    link_requirements(PROJECT["build-system"]["requires"], build_tools)
    before = set(site_packages.iterdir())
    pip = (sys.executable, "-m", "pip", "--python", prefix / "bin" / "python")
    options = ("--no-index", "--no-build-isolation", "--no-cache-dir")
    succeeded(await run_program(*pip, "install", *options, target, env={"PYTHONPATH": build_tools}))
    shutil.rmtree(source)
    added_names = {path.name for path in set(site_packages.iterdir()) - before}
    return Installation(prefix / "bin" / "muster", site_packages, added_names, request.param is git_url)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


def test_the_only_import_name_is_muster(installation):
    metadata_folder = f"muster_gateway-{PROJECT['project']['version']}.dist-info"
    assert installation.added_names - {"__pycache__"} == {"muster", metadata_folder}


def test_every_file_of_the_source_folders_is_installed(installation):
    expected = {Path("__init__.py"), Path("py.typed")}
    expected |= {folder / path for folder in SOURCE_FOLDERS for path in files_in(ROOT / folder)}
    assert Path("schema/schema.graphql") in expected
    if installation.is_from_git:
        expected = {path for path in expected if not path.is_relative_to(GRAPHIQL_FILES)}
    assert files_in(installation.site_packages / "muster") == expected


# Not the `backend` fixture: pytest would sort by that first, and so build each installation twice.
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_the_installed_gateway_serves_the_tour(installation, start_gateway, databases, cleanup, kind):
    database = await cleanup.enter_async_context(databases.empty(kind))
    gateway = await start_gateway(database, program=installation.program)
    client = await gateway.tenant().client()

    tour = await run_program(
        sys.executable,
        ROOT / "examples" / "readiness_tour.py",
        env={"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token},
    )

    printed = succeeded(tour)
    for reason in ("DISABLED", "PAUSED", "UNPINNED_DEFINITION", "NOT_READY", "AT_CAPACITY"):
        assert f"+ {reason}" in printed
        assert f"- {reason}" in printed
    assert await gateway.stop() == 0


async def test_the_installed_command_client_and_dashboard_work(installation, start_gateway, tmp_path):
    gateway = await start_gateway(str(tmp_path / "muster.db"), program=installation.program)
    client = await gateway.tenant().client()
    where = {"cwd": tmp_path, "env": {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token}}
    python = installation.program.with_name("python")

    assert succeeded(await run_program(python, "-c", block("python", "README.md"), **where)).startswith(
        "Ticket 42"
    )
    assert "review-bot" in succeeded(await run_program(installation.program, "workers", "list", **where))
    version = succeeded(await run_program(installation.program, "--version", **where))
    assert PROJECT["project"]["version"] in version

    scripts = [
        path.relative_to(ROOT / "gateway/dashboard") for path in ROOT.glob("gateway/dashboard/static/**/*.js")
    ]
    for path in ["", *(path for path in scripts if "vendor" not in path.parts)]:
        (await gateway.http.get(f"{gateway.base_url}/{path}")).raise_for_status()


@pytest.fixture
def make_graphiql(tmp_path):
    """Runs the rule that installs GraphiQL, in a checkout that does not have it yet."""
    make = require_program("make")
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copytree(ROOT / "gateway/dashboard/graphiql", tmp_path / "gateway/dashboard/graphiql")

    async def run(**env):
        # Under `make test`, the outer make's flags would add lines of their own.
        env |= {"MAKEFLAGS": "", "MAKELEVEL": ""}
        return await run_program(make, GRAPHIQL_FILES / "LICENSES.txt", cwd=tmp_path, env=env)

    return run


async def test_without_npm_make_goes_on_quietly(make_graphiql, tmp_path):
    finished = await make_graphiql(PATH=tmp_path)

    assert succeeded(finished) + finished.stderr == ""


async def test_if_npm_cannot_fetch_make_warns_and_goes_on(make_graphiql, tmp_path):
    require_program("npm")

    finished = await make_graphiql(npm_config_offline="true", npm_config_cache=tmp_path / "empty")

    succeeded(finished)
    assert "ENOTCACHED" in finished.stderr
    assert "Warning: GraphiQL could not be installed" in finished.stderr
    assert not (tmp_path / GRAPHIQL_FILES).exists()
