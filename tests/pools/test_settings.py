import json
import re

import pytest

from muster.gateway.settings.pools import load_pools
from muster.model.errors import SetupError
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.model.spend import SpendCaps
from tests.support.gateway import MUSTER, complaint, run_cli
from tests.support.programs import run_program, succeeded

ANY_OPTIONS = "tests.pools.test_settings:takes_any_options"

WORKFLOW = """\
---
tracker:
  kind: linear
  api_key: $LINEAR_API_KEY
  since: 2024-13-45
hooks:
  after_create: |
    echo ---
agent:
  kind: codex
  max_concurrent_agents: 3
worker:
  kind: builders
  worker_pool:
    enabled: true
    max: 2
workers:
  builders:
    driver: static-ssh
    sshHosts:
      - ci@one:22
      - ci@two:22
  unused:
    driver: ./elsewhere.js
---
Work on {{ issue.identifier }}: café.

---
"""


def takes_any_options(context):
    return object()


def needs_a_region(context):
    return context.options["region"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "muster.yaml"


@pytest.fixture
def load(file):
    def load(text):
        file.write_text(text)
        return load_pools(file)

    return load


@pytest.fixture
def default(load):
    return lambda text: load(text)[0].settings


@pytest.fixture
def refusal(load):
    def refusal(text):
        with pytest.raises(SetupError) as raised:
            load(text)
        return str(raised.value)

    return refusal


@pytest.mark.parametrize("text", ["{}", "worker:\npools:\nagent:", "worker: {ssh_hosts: [], worker_pool: }"])
def test_nothing_set_is_this_host(load, text):
    local = PoolSettings(Recipe("local", {}), fixed=True, min=1, max=1, warm=0, slots=10)
    assert load(text) == load_pools(None) == [DeclaredPool("default", "default", local)]


def test_ssh_hosts_are_a_machine_each(default):
    hosts = ("one", "ci@two", "ci@two:2222")
    assert default(f"worker: {{ssh_hosts: {list(hosts)}, ssh_timeout_ms: 900}}") == PoolSettings(
        Recipe("static-ssh", {}, 900), hosts, fixed=True, min=3, max=3, warm=0, slots=10
    )


@pytest.mark.parametrize(
    ("worker", "slots"),
    [
        ("{}", 4),
        ("{max_concurrent_agents_per_host: 2}", 2),
        ("{ssh_hosts: [one]}", 4),
        ("{ssh_hosts: [one], max_concurrent_agents_per_host: 2}", 2),
    ],
)
def test_slots_fall_back_to_the_agent_section(default, worker, slots):
    assert default(f"agent: {{max_concurrent_agents: 4, max_turns: 9}}\nworker: {worker}").slots == slots


@pytest.mark.parametrize(
    "text",
    [
        "agent: {max_concurrent_agents: 2, max_turns: 3}",
        "worker: {ssh_hosts: [one], ssh_timeout_ms: 900, max_concurrent_agents_per_host: 2}",
        "pools: {gpu: {worker_pool: {max_in_flight: 2, co_residence: true, spend: {max_worker_seconds: 5}}}}",
        "{worker: {kind: lab}, workers: {lab: {driver: static-ssh, ssh_hosts: [one]}}}",
    ],
)
def test_both_spellings_give_the_same_pools(load, text, caplog):
    assert load(re.sub("_(.)", lambda match: match[1].upper(), text)) == load(text) != load("{}")
    assert caplog.text == ""


def test_names_and_a_drivers_options_are_not_respelled(load):
    _, pool = load(
        f"pools: {{myGpu: {{kind: myLab}}}}\nworkers: {{myLab: {{driver: '{ANY_OPTIONS}', ttlMs: 1}}}}"
    )
    assert (pool.name, pool.settings.recipe.options) == ("myGpu", {"ttlMs": 1})


@pytest.mark.parametrize(
    "text",
    [
        "agent: {max_concurrent_agents: 2, maxConcurrentAgents: 2}",
        "worker: {workerPool: {ttl_ms: 1, ttlMs: 2}}",
    ],
)
def test_both_spellings_at_once_are_refused(load, text):
    with pytest.raises(SetupError, match="are one key"):
        load(text)


def test_ssh_hosts_win_over_sizing_and_caps_but_keep_the_timings(default, caplog):
    settings = default("""
        worker:
          ssh_hosts: [one, two]
          worker_pool: {min: 9, max_in_flight: 3, spend: {max_worker_seconds: 1}, acquire_timeout_ms: 5}
    """)

    assert (settings.min, settings.max, settings.slots, settings.caps) == (2, 2, 10, SpendCaps())
    assert settings.acquire_timeout_ms == 5
    assert "worker.worker_pool.spend: has no effect" in caplog.text


def test_a_bare_warm_pool_has_the_defaults(default, caplog):
    assert default("worker: {worker_pool: {}}") == PoolSettings(Recipe("fake", {}))
    assert not caplog.text


def test_every_warm_pool_key_reaches_its_setting(default):
    assert default("""
        worker:
          worker_pool:
            {driver: local, driver_timeout_ms: 11, min: 2, max: 5, warm: 3, max_in_flight: 4,
             co_residence: true, max_workers_per_issue: 6, ttl_ms: 12, idle_reap_ms: 13,
             acquire_timeout_ms: 14, reap_interval_ms: 15, drain_deadline_ms: 16, stale_heartbeat_ms: 17,
             drain_on_shutdown: true,
             spend: {max_concurrent_workers: 7, max_worker_seconds: 8, daily_worker_seconds: 0.5}}
    """) == PoolSettings(
        Recipe("local", {}, 11),
        min=2,
        max=5,
        warm=3,
        slots=4,
        machines_per_group=6,
        machine_ttl_ms=12,
        idle_reap_ms=13,
        acquire_timeout_ms=14,
        upkeep_interval_ms=15,
        drain_deadline_ms=16,
        lease_ttl_ms=17,
        drain_on_shutdown=True,
        caps=SpendCaps(7, 8, 0.5),
    )


def test_the_default_warm_yields_to_max(default):
    assert default("worker: {worker_pool: {max: 0}}").warm == 0


@pytest.mark.parametrize("written", ["10", "010", "'10'", "10.0", "1_0"])
def test_a_number_is_read_as_it_looks(default, written):
    assert default(f"worker: {{worker_pool: {{max: {written}}}}}").max == 10


def test_a_profile_goes_to_its_driver_as_it_is(default):
    settings = default(f"""
        worker: {{kind: cloud}}
        workers:
          cloud: {{driver: "{ANY_OPTIONS}", diskGb: 5, tags: {{a: [1, true]}}, zone: null, tag: 2024-01-31}}
    """)

    options = {"diskGb": 5, "tags": {"a": [1, True]}, "zone": None, "tag": "2024-01-31"}
    assert settings == PoolSettings(Recipe(ANY_OPTIONS, options))


def test_a_profile_of_hosts_keeps_them_out_of_the_recipe_and_cannot_outgrow_them(default):
    assert default("""
        worker: {kind: lab, worker_pool: {min: 3, max: 4, warm: 3}}
        workers: {lab: {driver: static-ssh, ssh_hosts: [one, two]}}
    """) == PoolSettings(Recipe("static-ssh", {}, 60_000), ("one", "two"), min=2, max=2, warm=2)


def test_named_pools_stand_beside_the_default(load):
    pools = load("pools: {gpu: {ssh_hosts: [one]}, default: {tenant: lab, worker_pool: {}}, bare: }")

    assert [(pool.tenant, pool.name, pool.settings.recipe.driver) for pool in pools] == [
        ("default", "default", "local"),
        ("default", "gpu", "static-ssh"),
        ("lab", "default", "fake"),
        ("default", "bare", "local"),
    ]


def test_the_default_pool_may_stand_under_pools(load):
    (pool,) = load("pools: {default: {worker_pool: {max: 3}}}")
    assert pool.settings.max == 3


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("worker: {worker_pool: {max_concurrent_tunnels: 2}}", "max_concurrent_tunnels: has no effect"),
        (
            "worker: {max_concurrent_agents_per_host: 2, worker_pool: {max: 2}}",
            "has no effect in a warm pool",
        ),
        ("pools: {gpu: {tenant: }}", "pools.gpu.tenant: has no value"),
        ("worker: {sshHosts: }", "worker.sshHosts: has no value"),
        ("worker: {worker_pool: {spend: {max_worker_seconds: }}}", "spend.max_worker_seconds: has no value"),
    ],
)
def test_a_key_with_no_effect_is_warned_of(load, caplog, text, warning):
    load(text)
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("keys", "key", "remedy"),
    [
        ("mx: 2", "mx", "write `max`"),
        ("mx: ", "mx", "write `max`"),
        ("spend: {daily_seconds: 1}", "spend.daily_seconds", "write `daily_worker_seconds`"),
        ("spend: 5", "spend", "`key: value` lines"),
        ("min: 2", "min", "raise `max`"),
        ("warm: 3, max: 2", "warm", "raise `max`"),
        ("max_in_flight: 2", "max_in_flight", "co_residence: true"),
        ("max_in_flight: 0", "max_in_flight", "or equal to 1"),
        ("max: true", "max", "must be a number"),
        ("max: -1", "max", "or equal to 0"),
        ("max: 1.5", "max", "whole number"),
        ("max: 2147483648", "max", "2147483647"),
        ("ttl_ms: 1h", "ttl_ms", "no unit"),
        ("ttl_ms: 1:30", "ttl_ms", "no unit"),
        ("ttl_ms: 999999999999999999", "ttl_ms", "less than"),
        ("reap_interval_ms: 0", "reap_interval_ms", "or equal to 1"),
        ("spend: {max_worker_seconds: .inf}", "spend.max_worker_seconds", "finite"),
        ("spend: {max_worker_seconds: yes}", "spend.max_worker_seconds", "must be a number"),
        ("co_residence: maybe", "co_residence", "`true` or `false`"),
        ("enabled: false", "enabled", "drainPool"),
        ("driver: dokcer", "driver", "docker"),
        ("driver: 'absent_module:make'", "driver", "absent_module"),
        ("driver: docker", "driver", "in a profile"),
        ("driver: static-ssh", "driver", "`ssh_hosts`"),
    ],
)
def test_a_bad_warm_pool_key_is_refused_with_file_key_and_remedy(refusal, file, keys, key, remedy):
    message = refusal(f"pools: {{ci: {{worker_pool: {{{keys}}}}}}}")

    assert message.startswith(f"{file}: pools.ci.worker_pool.{key}: ")
    assert remedy in message


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        ("worker: {kind: a, ssh_hosts: [b]}", "worker", "`worker.kind` and `worker.ssh_hosts`"),
        ("worker: {kind: a, worker_pool: {driver: fake}}", "worker", "and `worker.worker_pool.driver`"),
        ("worker: {ssh_hosts: [b], worker_pool: {driver: fake}}", "worker", "Keep one"),
        ("worker: {kind: a}\nworkers: {b: {driver: fake}}", "worker.kind", "use one of: b"),
        ("worker: {tenant: lab}", "worker.tenant", "unknown key"),
        ("worker: [one]", "worker", "`key: value` lines"),
        ("worker: {ssh_hosts: one}", "worker.ssh_hosts", "must be a list"),
        ("worker: {ssh_hosts: [one, 'ONE ']}", "worker.ssh_hosts", "listed twice"),
        ("worker: {ssh_hosts: [one, -oProxyCommand=x]}", "worker.ssh_hosts.1", "host"),
        ("worker: {ssh_hosts: [no]}", "worker.ssh_hosts.0", "in quotes"),
        ("agent: {max_concurrent_agents: 0}", "agent.max_concurrent_agents", "or equal to 1"),
        ("pools: [gpu]", "pools", "`key: value` lines"),
        ("pools: {7: {}}", "pools.7", "in quotes"),
        ("pools: {gpu: {tenant: ''}}", "pools.gpu.tenant", "1 to 256"),
        ("worker: {ssh_hosts: [one]}\npools: {default: {}}", "pools.default", "Remove one"),
    ],
)
def test_a_bad_pool_is_refused_with_file_key_and_remedy(refusal, file, text, key, remedy):
    message = refusal(text)

    assert message.startswith(f"{file}: {key}: ")
    assert remedy in message


@pytest.mark.parametrize(
    ("profile", "key", "remedy"),
    [
        ("image: box", ".driver", "required"),
        ("driver: podman", ".driver", "docker"),
        ("driver: docker", "", "image"),
        ("driver: docker, image: --privileged", "", "image"),
        ("driver: static-ssh", ".ssh_hosts", "required"),
        ("driver: static-ssh, ssh_hosts: []", ".ssh_hosts", "Add an entry"),
        ("driver: static-ssh, ssh_hosts: [one, one]", ".ssh_hosts", "listed twice"),
        ("driver: static-ssh, ssh_hosts: [-v]", ".ssh_hosts.0", "host"),
        ("driver: 'tests.pools.test_settings:needs_a_region'", "", "region"),
        *(
            (f"driver: '{ANY_OPTIONS}', size: {value}", ".size", "JSON cannot hold")
            for value in (".nan", "{1: a}", "!!binary aGk=", '"\\0"', "&loop [*loop]", "1" + "0" * 30)
        ),
    ],
)
def test_a_bad_profile_is_refused_with_file_key_and_remedy(refusal, file, profile, key, remedy):
    message = refusal(f"worker: {{kind: box}}\nworkers: {{box: {{{profile}}}}}")

    assert message.startswith(f"{file}: workers.box{key}: ")
    assert remedy in message


def test_every_bad_pool_is_reported_at_once(refusal):
    message = refusal("worker: {kind: absent}\npools: {ci: {colour: red}}")
    assert [line.split(": ")[1] for line in message.splitlines()] == ["worker.kind", "pools.ci.colour"]


@pytest.mark.parametrize(
    "saved",
    [
        WORKFLOW.encode(),
        WORKFLOW.replace("\n", "\r\n").encode("utf-8-sig"),
        WORKFLOW.replace("\n", "  \n").encode(),
        f"\n\n{WORKFLOW}".encode(),
    ],
    ids=["unix", "windows", "trailing spaces", "leading lines"],
)
def test_a_workflow_file_loads_unchanged(tmp_path, saved):
    (tmp_path / "WORKFLOW.md").write_bytes(saved)

    (pool,) = load_pools(tmp_path / "WORKFLOW.md")

    assert pool.settings == PoolSettings(Recipe("static-ssh", {}, 60_000), ("ci@one:22", "ci@two:22"), max=2)


@pytest.mark.parametrize("fault", ["\tkind: a", "  kind: !!int a", "\xa0\xa0kind: a", "  kind:\xa0a"])
def test_broken_front_matter_is_refused_with_its_line_in_the_file(tmp_path, fault):
    (tmp_path / "WORKFLOW.md").write_text(f"\n---\n\nworker:\n{fault}\n---\n")

    with pytest.raises(SetupError, match=r"WORKFLOW\.md, line 5: "):
        load_pools(tmp_path / "WORKFLOW.md")


async def test_config_check_prints_the_pools_and_warns_apart(file):
    file.write_text("pools: {gpu: {ssh_hosts: [one, two], worker_pool: {max_concurrent_tunnels: 1}}}")

    table = await run_cli("config", "check", str(file))
    listed = await run_cli("config", "check", str(file), "--json")

    assert (table.returncode, listed.returncode) == (0, 0)
    assert " ".join(table.stdout.splitlines()[-1].split()) == "default gpu static-ssh 2 2 0 10 one two"
    assert [pool["hosts"] for pool in json.loads(listed.stdout)] == [[], ["one", "two"]]
    assert "max_concurrent_tunnels: has no effect" in listed.stderr


@pytest.mark.heavy
async def test_a_name_that_the_terminal_cannot_show_is_escaped(file):
    file.write_text("pools: {büro: {}}", encoding="utf-8")
    finished = await run_program(MUSTER, "config", "check", file, env={"PYTHONIOENCODING": "ascii"})
    assert r"b\xfcro" in succeeded(finished)


async def test_config_check_covers_the_gateway_section(call_cli, file):
    file.write_text("gateway: {database: 'mysql://db.example/muster'}")
    assert "gateway.database" in complaint(await call_cli("config", "check", str(file)))
