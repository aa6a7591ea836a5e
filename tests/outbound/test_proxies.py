"""`http_proxy` and its like, in the client, the command and the gateway's own calls."""

from contextlib import aclosing
from urllib.parse import urlsplit

import pytest

from muster.client import Outage, connect
from tests.outbound.calls import TYPENAME, finds_a_recipient, takes_a_jwt
from tests.support import webhooks
from tests.support.gateway import complaint, run_cli
from tests.support.programs import free_port
from tests.support.relay import open_relay
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

# A name that only a proxy is ever asked for.
REMOTE = "http://gateway.invalid/graphql"
UNUSABLE = {
    "socks5": f"socks5://me:hunter2@127.0.0.1:{free_port()}",
    "socks4": f"socks4://me:hunter2@127.0.0.1:{free_port()}",
    "no port": "http://me:hunter2@127.0.0.1:port",
    "too high a port": "http://me:hunter2@127.0.0.1:99999",
    "no host": "http://me:hunter2@",
}


@pytest.fixture
async def proxy(client, monkeypatch):
    """Passes whatever it is asked for to the gateway."""
    async with open_relay(client.gateway.port) as relay:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{relay.port}")
        yield relay


async def call_and_stream(url, token):
    async with connect(url, token) as muster:
        assert await muster.execute(TYPENAME) == {"__typename": "Query"}
        async with aclosing(muster.live("subscription { live { workerStats { total } } }")) as answers:
            assert await anext(answers) == {"workerStats": {"total": 0}}


@pytest.mark.parametrize(
    ("listening", "called"),
    [("127.0.0.2", "127.0.0.2"), ("127.0.0.1", "127.1"), ("127.0.0.1", "[::ffff:127.0.0.1]")],
)
async def test_the_client_calls_loopback_directly(start_gateway, database, proxy, listening, called):
    gateway = await start_gateway(database, args=["--host", listening])

    await call_and_stream(f"http://{called}:{gateway.port}/graphql", (await gateway.tenant().client()).token)

    assert proxy.connections == 0


async def test_the_gateway_calls_loopback_directly(calling, provider, directory, proxy):
    gateway = await calling(provider.settings["jwks_url"], directory.url)

    assert await takes_a_jwt(gateway, provider)
    assert await finds_a_recipient(gateway)
    assert proxy.connections == 0


async def test_the_client_calls_another_host_through_the_proxy(client, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "fd00::/8,[::1],10.0.0.0/8")
    monkeypatch.setenv("ALL_PROXY", UNUSABLE["socks5"])

    await call_and_stream(REMOTE, client.token)

    assert proxy.connections > 0


async def test_the_gateway_chooses_for_each_address(calling, provider, directory, monkeypatch):
    async with open_relay(urlsplit(provider.issuer).port) as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        gateway = await calling("http://login.invalid/jwks", directory.url)

        assert await takes_a_jwt(gateway, provider)
        assert await finds_a_recipient(gateway)
        assert proxy.connections == 1


@pytest.mark.parametrize(
    "env",
    [{"NO_PROXY": "fd00::/8"}, {"ALL_PROXY": UNUSABLE["socks5"]}, {"SSL_CERT_FILE": "/absent.pem"}],
    ids=lambda env: next(iter(env)),
)
async def test_a_variable_that_no_call_needs_stops_nothing(start_gateway, database, provider, env):
    gateway = await start_gateway(database, env=env, settings={"gateway": {"jwt": provider.settings}})

    asking = env | {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": provider.sign()}
    assert '"Query"' in (await run_cli("query", "--json", TYPENAME, env=asking)).stdout


@pytest.mark.parametrize("address", UNUSABLE.values(), ids=UNUSABLE)
async def test_a_command_that_needs_an_unusable_proxy_says_so_in_a_line(address):
    env = {"ALL_PROXY": address, "MUSTER_URL": REMOTE, "MUSTER_TOKEN": "any"}

    [line] = complaint(await run_cli("tasks", "list", env=env)).splitlines()

    assert "ALL_PROXY" in line
    assert "hunter2" not in line


async def test_a_gateway_that_needs_an_unusable_proxy_says_so_in_a_line(tmp_path):
    (tmp_path / "settings.yaml").write_text("gateway: {recipients: {url: 'http://directory.invalid/'}}")
    serve = ("serve", "--port", "0", "--config", "settings.yaml")

    finished = await run_cli(*serve, env={"ALL_PROXY": UNUSABLE["socks5"]}, cwd=tmp_path)

    [line] = complaint(finished).splitlines()
    assert "ALL_PROXY" in line
    assert "recipients.url" in line


async def test_a_proxy_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:hunter2@127.0.0.1:{free_port()}")

    async with connect(REMOTE, "any") as muster:
        with pytest.raises(Outage, match="through the proxy in http_proxy") as outage:
            await muster.tasks.submit("job")

    assert "hunter2" not in str(outage.value)


async def test_a_webhook_goes_through_the_proxy(embed_gateway, tmp_path, monkeypatch):
    async with webhooks.receiving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        gateway = await embed_gateway(str(tmp_path / "db"), settings=webhooks.allowing("receiver.invalid"))
        client = await gateway.tenant().client()
        await webhooks.create(client, "http://me:hunter2@receiver.invalid/hook")

        await proxy.until_tasks(await webhooks.submit(client), "http://receiver.invalid/hook")
