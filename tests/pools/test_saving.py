"""A settings file that is caught in the middle of being saved, by a gateway that runs or starts."""

import signal

import pytest

from tests.support.pools import Pool, refusal_of
from tests.support.waiting import eventually

HEAD = """\
# The pools of the build farm.
worker:
  worker_pool: {driver: fake, max: 2}
pools:
"""
CI = """\
  ci:
    worker_pool: {driver: fake, max: 3}
"""
GPU = """\
  gpu:
    worker_pool:
      drain_deadline_ms: 0
      max: 12
"""
WHOLE = HEAD + CI + GPU
COMMENT = HEAD.splitlines(keepends=True)[0]
AS_DECLARED = {
    "default": ("RUNNING", "fake", 2),
    "ci": ("RUNNING", "fake", 3),
    "gpu": ("RUNNING", "fake", 12),
}
STAY = "The pools stay as they were"


class Farm:
    def __init__(self, gateway, file, gpu, lease):
        self.gateway, self.file, self.gpu, self.lease = gateway, file, gpu, lease

    async def pools(self):
        found = (await self.gpu.client.query("{ pools { name state driver max } }"))["pools"]
        return {pool["name"]: (pool["state"], pool["driver"], pool["max"]) for pool in found}

    async def after(self, act):
        """The gateway's next word on its pools."""
        earlier = len(self.gateway.stderr())
        act()
        return await eventually(
            lambda: next(
                (line for line in self.gateway.stderr()[earlier:].splitlines() if "he pools" in line), None
            )
        )

    async def write(self, text):
        return await self.after(lambda: self.file.write_text(text))

    async def assert_is_untouched(self):
        assert await self.pools() == AS_DECLARED
        assert await self.gpu.current(self.lease) == self.lease


@pytest.fixture
async def farm(start_gateway, tmp_path):
    """Its file is laid out as Kubernetes mounts a ConfigMap."""
    (tmp_path / "..first").mkdir()
    (tmp_path / "..first/muster.yaml").write_text(WHOLE)
    (tmp_path / "..data").symlink_to("..first")
    (file := tmp_path / "muster.yaml").symlink_to("..data/muster.yaml")
    gateway = await start_gateway(str(tmp_path / "muster.db"), args=["--config", file])
    tenant = gateway.tenant("default")
    gpu = Pool(tenant, await tenant.client(), tmp_path, {})
    gpu.name = "gpu"
    return Farm(gateway, file, gpu, await gpu.acquire())


@pytest.mark.parametrize(
    "part",
    ["", COMMENT, HEAD, HEAD + CI, WHOLE[:-2], HEAD.replace("max: 2", "max: 5") + CI, HEAD + CI + "  gpu:"],
    ids=["empty", "a comment", "no pools", "between pools", "in a number", "edited too", "after a key"],
)
async def test_a_half_written_file_changes_nothing(farm, part):
    assert STAY in await farm.write(part)
    await farm.assert_is_untouched()

    await farm.write(WHOLE.replace("12", "13"))
    await farm.gpu.until(lambda pool: pool["max"] == 13)
    assert await farm.gpu.current(farm.lease) == farm.lease


@pytest.mark.parametrize("part", ["", COMMENT, WHOLE[:-2]], ids=["empty", "a comment", "in a number"])
async def test_sighup_applies_no_file_that_is_plainly_cut_off(farm, part):
    await farm.write(part)

    assert STAY in await farm.after(lambda: farm.gateway.process.send_signal(signal.SIGHUP))
    await farm.assert_is_untouched()


async def test_a_file_that_is_away_during_a_save_by_renaming_changes_nothing(farm):
    backup = farm.file.with_suffix(".bak")
    assert STAY in await farm.after(lambda: farm.file.rename(backup))
    await farm.assert_is_untouched()

    await farm.write(WHOLE.replace("12", "13"))
    await farm.gpu.until(lambda pool: pool["max"] == 13)


async def test_a_config_map_that_drops_a_pool_is_applied_at_once(farm, tmp_path):
    (tmp_path / "..second").mkdir()
    (tmp_path / "..second/muster.yaml").write_text(HEAD + GPU)
    (tmp_path / "..data_tmp").symlink_to("..second")

    assert "Reloaded" in await farm.after(lambda: (tmp_path / "..data_tmp").rename(tmp_path / "..data"))
    assert (await farm.pools())["ci"][0] != "RUNNING"


async def test_the_last_pool_is_removed_in_the_end_and_its_leases_run_on_until_it_is_drained(farm):
    await farm.write(HEAD + CI)

    await farm.gpu.until(lambda pool: pool["state"] != "RUNNING")
    assert refusal_of(await farm.gpu.ask()) == "POOL_DISABLED"
    await farm.write(HEAD + CI + "# Time passes, and the pool's deadline is 0.\n")
    assert await farm.gpu.current(farm.lease) == farm.lease

    await farm.gpu.command("drainPool")
    await farm.gpu.until_lease(farm.lease, "REVOKED")


@pytest.mark.parametrize(
    "part",
    [COMMENT, HEAD + CI, HEAD + CI[:-1], WHOLE[:-2]],
    ids=["a comment", "between pools", "in a line", "in a number"],
)
async def test_a_gateway_that_starts_on_a_half_written_file_leaves_the_pools(farm, part):
    await farm.gateway.stop()
    farm.file.write_text(part)

    await farm.gateway.start()

    await farm.assert_is_untouched()


async def test_a_pool_that_was_removed_while_no_gateway_ran_is_drained_and_a_new_one_serves_at_once(farm):
    await farm.gateway.stop()
    farm.file.write_text(HEAD + CI + GPU.replace("gpu", "tpu"))

    await farm.gateway.start()

    assert (await farm.pools())["tpu"] == ("RUNNING", "fake", 12)
    await farm.gpu.until(lambda pool: pool["state"] == "DRAINING")
