"""The manual's alerting rules, in a real Prometheus that scrapes a real gateway."""

import pytest
import yaml

from tests.chaos.clock import SteppedClock
from tests.docs.manual import ROOT, blocks
from tests.operations.test_worker_metrics import bidder
from tests.support.prometheus import running_prometheus
from tests.support.tasks import submit
from tests.support.waiting import eventually
from tests.workers.steps import accepted, set_status

pytestmark = pytest.mark.heavy

(RULES,) = blocks("yml", [ROOT / "docs/how-to/run-in-production.md"]).values()
FEW, SLOW = "TooFewGpuWorkers", "WorkHasWaitedOverAMinute"
FEW_AT_ONCE = f"{FEW}AtOnce"


def without_its_delay(name):
    """Prometheus's clock cannot be stepped, so a rule with `for` only gets to be pending. This twin fires."""
    (group,) = yaml.safe_load(RULES)["groups"]
    (rule,) = (each for each in group["rules"] if each["alert"] == name)
    return yaml.safe_dump({"groups": [group | {"rules": [{"alert": FEW_AT_ONCE, "expr": rule["expr"]}]}]})


async def test_each_rule_fires_while_its_condition_holds_and_only_then(start_gateway, tmp_path):
    clock = SteppedClock(tmp_path / "clock")
    gateway = await start_gateway(str(tmp_path / "muster.db"), patch=clock.patch_muster)
    tenant = gateway.tenant("default")
    client, reader = await tenant.client(), await tenant.client("prometheus", ["READ"])
    await bidder(client, "first", "gpu")
    second = await bidder(client, "second", "gpu")
    old = await submit(client)

    async with running_prometheus(tmp_path, reader, [RULES, without_its_delay(FEW)]) as prometheus:

        async def until(active, *, bidders):
            """With the scraped values too, since an absent series can give the same states."""
            expected = dict.fromkeys([FEW, FEW_AT_ONCE, SLOW], "inactive") | active

            async def is_so():
                rules = await prometheus.rules()
                return (
                    all(rule["health"] == "ok" for rule in rules.values())
                    and {name: rule["state"] for name, rule in rules.items()} == expected
                    and await prometheus.values("muster_capability_bidders") == [bidders]
                    and await prometheus.values("sum(muster_queued_work)") == [1]
                )

            await eventually(is_so, timeout=40)

        await until({}, bidders=2)

        clock.step(61)
        await until({SLOW: "firing"}, bidders=2)

        await submit(client)
        accepted(await client.mutate("cancelTask", "cursor", id=old["id"]))
        await set_status(client, second, "PAUSED")
        await until({FEW: "pending", FEW_AT_ONCE: "firing"}, bidders=1)

        await bidder(client, "third", "gpu")
        await until({}, bidders=2)
