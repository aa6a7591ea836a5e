"""Writing a driver: the example in the docs, loading by name, and the conformance suite's teeth."""

import asyncio
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from muster.fleet.pools.drivers import DriverContext, DriverError, load_driver
from muster.fleet.pools.drivers.conformance import ConformanceError, check_driver
from muster.gateway.settings.pools import load_pools
from muster.model.errors import SetupError
from tests.support.gateway import run_cli
from tests.support.programs import succeeded

PAGE = Path(__file__).parents[2] / "docs/reference/drivers.md"


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture
def installed_example(tmp_path, monkeypatch):
    """The page's driver, laid out as an installer leaves a package."""
    (tmp_path / "folder_driver.py").write_text(examples("python")[0])
    [(group, entries)] = tomllib.loads(examples("toml")[0])["project"]["entry-points"].items()
    metadata = tmp_path / "folder_driver-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: folder-driver\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("folder_driver", None)


async def test_the_documented_driver_passes_the_documented_test(installed_example, tmp_path):
    module = {}
    exec(examples("python")[1], module)
    await asyncio.to_thread(module["test_conformance"], tmp_path / "machines")
    assert list(tmp_path.glob("machines/*/conformance"))
    assert not list(tmp_path.glob("machines/*/conformance/*"))


async def test_a_command_runs_on_this_host_through_the_documented_driver(
    installed_example, embed_gateway, tmp_path
):
    settings = yaml.safe_load(examples("yaml")[0])
    settings["workers"]["scratch"]["root"] = str(tmp_path / "machines")
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=settings)
    env = {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": (await gateway.tenant("default").client()).token}

    assert succeeded(await run_cli("run", "--", "pwd", env=env, cwd=tmp_path)) == f"{tmp_path}\n"


def test_a_driver_loads_by_entry_point_and_as_the_documented_settings_name_it(installed_example, tmp_path):
    settings = tmp_path / "muster.yaml"
    settings.write_text(examples("yaml")[0])
    [pool] = load_pools(settings)
    assert pool.settings.recipe.driver == "folder_driver:FolderDriver"
    assert load_driver(pool.settings.recipe.driver) is sys.modules["folder_driver"].FolderDriver
    assert load_driver("folder") is sys.modules["folder_driver"].FolderDriver


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("dokcer", "Use one of docker, fake, folder, local, static-ssh"),
        ("no_such_module:Driver", "cannot load"),
        ("folder_driver:Missing", "cannot load"),
        ("folder_driver:shutil", "not callable"),
    ],
)
def test_a_driver_that_cannot_be_loaded_is_a_setup_error(installed_example, name, complaint):
    with pytest.raises(SetupError, match=complaint):
        load_driver(name)


class Sound:
    """Its machines are entries in a dictionary. Each subclass breaks one promise."""

    def __init__(self, context):
        if unknown := context.options.keys() - {"cloud"}:
            raise ValueError(f"unknown options {unknown}")
        self.cloud = context.options["cloud"]
        self.hosts = self.cloud.setdefault((context.deployment, context.pool), {})

    async def provision(self, machine):
        return self.hosts.setdefault(machine.id, f"ci@{machine.id}")

    async def probe(self, machine):
        if machine.id not in self.hosts:
            raise DriverError("gone")

    async def destroy(self, machine):
        self.hosts.pop(machine.id, None)

    async def list(self, recorded):
        return set(self.hosts)


class IgnoresUnknownOptions(Sound):
    def __init__(self, context):
        super().__init__(DriverContext(context.deployment, context.pool, {"cloud": context.options["cloud"]}))


class IgnoresTheDeployment(Sound):
    def __init__(self, context):
        super().__init__(DriverContext("", context.pool, context.options))


class IgnoresThePool(Sound):
    def __init__(self, context):
        super().__init__(DriverContext(context.deployment, "", context.options))


class KeepsStateInTheObject(Sound):
    def __init__(self, context):
        super().__init__(context)
        self.hosts = {}


class MakesAnotherEachTime(Sound):
    async def provision(self, machine):
        self.hosts[machine.id] = self.hosts.get(machine.id, "") + "x"
        return self.hosts[machine.id]


class LooksThenLeaps(MakesAnotherEachTime):
    async def provision(self, machine):
        if machine.id in self.hosts:
            return self.hosts[machine.id]
        await asyncio.sleep(0)
        return await super().provision(machine)


class SwallowsCancellation(Sound):
    async def provision(self, machine):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return await super().provision(machine)


class ReturnsAnOption(Sound):
    async def provision(self, machine):
        return "-V"


class Hangs(Sound):
    async def probe(self, machine):
        await asyncio.Event().wait()


class AlwaysHealthy(Sound):
    async def probe(self, machine):
        pass


class DestroysOnlyOnce(Sound):
    async def destroy(self, machine):
        del self.hosts[machine.id]


class RefusesASecondDestroy(Sound):
    async def destroy(self, machine):
        if self.hosts.get(machine.id) == "going":
            raise DriverError("already in progress")
        if machine.id in self.hosts:
            self.hosts[machine.id] = "going"
            await asyncio.sleep(0)
            del self.hosts[machine.id]


class DestroysEverything(Sound):
    async def destroy(self, machine):
        self.hosts.clear()


class DestroysStrangers(Sound):
    async def destroy(self, machine):
        for hosts in self.cloud.values():
            hosts.pop(machine.id, None)


class HidesOrphans(Sound):
    async def list(self, recorded):
        return [machine.id for machine in recorded]


async def test_the_driver_that_the_broken_ones_derive_from_conforms():
    await check_driver(Sound, {"cloud": {}})


@pytest.mark.parametrize(
    ("driver", "complaint"),
    [
        (IgnoresUnknownOptions, "accepted an unknown option"),
        (IgnoresTheDeployment, "another pool or deployment"),
        (IgnoresThePool, "another pool or deployment"),
        (KeepsStateInTheObject, "provision_is_safe_to_repeat: DriverError"),
        (MakesAnotherEachTime, "gave x, then xx"),
        (LooksThenLeaps, "gave both x and xx"),
        (SwallowsCancellation, "swallowed its cancellation"),
        (ReturnsAnOption, "not an SSH destination"),
        (Hangs, "TimeoutError"),
        (AlwaysHealthy, "a destroyed machine passed `probe`"),
        (DestroysOnlyOnce, "destroy_is_safe_to_repeat.*KeyError"),
        (RefusesASecondDestroy, "racing_destroys_both_succeed.*already in progress"),
        (DestroysEverything, r"spares_the_rest: `list` gave \[\]"),
        (DestroysStrangers, r"kept_apart: `list` gave \[\]"),
        (HidesOrphans, r"`list` gave \[\]"),
    ],
)
async def test_a_broken_driver_fails_the_suite_which_still_cleans_up(driver, complaint):
    cloud = {}
    with pytest.raises(ConformanceError, match=complaint):
        await check_driver(driver, {"cloud": cloud}, timeout=0.1 if driver is Hangs else 20)
    assert not any(cloud.values())
