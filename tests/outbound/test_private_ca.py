"""A CA from plain `openssl req -x509`, which Python refuses by default since 3.13."""

import asyncio
import ssl
from urllib.parse import urlsplit

import pytest

from muster.client import Outage, connect
from tests.outbound.calls import TYPENAME, finds_a_recipient, takes_a_jwt
from tests.support import webhooks
from tests.support.gateway import run_cli
from tests.support.programs import require_program, run_program, succeeded
from tests.support.relay import Relay
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

MAKE_CERTIFICATES = """
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout other.key -out other.pem
openssl req -newkey rsa:2048 -nodes -subj /CN=server -keyout server.key -out server.csr
echo subjectAltName=IP:127.0.0.1 > names
openssl x509 -req -in server.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out server.pem
mkdir trusted && cp ca.pem trusted && openssl rehash trusted
"""


@pytest.fixture(scope="module")
async def certificates(tmp_path_factory):
    require_program("openssl")
    folder = tmp_path_factory.mktemp("certificates")
    succeeded(await run_program("sh", "-ec", MAKE_CERTIFICATES, cwd=folder))
    return folder


@pytest.fixture
def with_tls(certificates, cleanup, monkeypatch):
    """Gives an https address that leads to a plain one, and trusts its CA."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")

    async def secure(url):
        plain = urlsplit(url)
        relay = Relay(plain.port)
        server = await asyncio.start_server(relay.serve, "127.0.0.1", 0, ssl=context)
        await cleanup.enter_async_context(server)
        cleanup.callback(relay.cut)
        return f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}{plain.path}"

    return secure


async def call(url, token):
    async with connect(url, token) as muster:
        return await muster.execute(TYPENAME)


async def test_the_client_and_the_command_trust_it(client, with_tls):
    url = await with_tls(client.gateway.url)

    assert await call(url, client.token) == {"__typename": "Query"}
    succeeded(await run_cli("tasks", "list", env={"MUSTER_URL": url, "MUSTER_TOKEN": client.token}))


async def test_it_may_be_in_a_folder(client, with_tls, certificates, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_DIR", str(certificates / "trusted"))

    assert await call(await with_tls(client.gateway.url), client.token) == {"__typename": "Query"}


async def test_it_may_vouch_for_a_proxy(client, with_tls, monkeypatch):
    monkeypatch.setenv("http_proxy", await with_tls(client.gateway.base_url))

    assert await call("http://gateway.invalid/graphql", client.token) == {"__typename": "Query"}


async def test_the_gateway_trusts_it_for_keys_and_recipients(with_tls, calling, provider, directory):
    gateway = await calling(await with_tls(provider.settings["jwks_url"]), await with_tls(directory.url))

    assert await takes_a_jwt(gateway, provider)
    assert await finds_a_recipient(gateway)


async def test_the_servers_name_is_still_checked(client, with_tls):
    url = await with_tls(client.gateway.url)

    with pytest.raises(Outage, match="Hostname mismatch"):
        await call(url.replace("127.0.0.1", "localhost"), client.token)


async def test_under_another_ca_the_client_names_the_cause(client, with_tls, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "other.pem"))

    with pytest.raises(Outage, match=r"unable to get local issuer.*that a CA in SSL_CERT_FILE signed it"):
        await call(await with_tls(client.gateway.url), client.token)


async def test_under_another_ca_the_gateway_logs_the_cause(
    with_tls, calling, provider, directory, certificates, monkeypatch, caplog
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "other.pem"))
    gateway = await calling(await with_tls(provider.settings["jwks_url"]), await with_tls(directory.url))

    assert not await takes_a_jwt(gateway, provider)
    assert not await finds_a_recipient(gateway)

    for subject in ("jwt.jwks_url", "recipient source"):
        [line] = [line for line in caplog.messages if subject in line]
        assert "unable to get local issuer" in line


async def test_a_webhook_trusts_it_and_checks_the_receivers_name(with_tls, embed_gateway, tmp_path, caplog):
    caplog.set_level("DEBUG")
    async with webhooks.receiving() as receiver:
        url, settings = await with_tls(f"{receiver.url}s3cr3t"), webhooks.allowing("127.0.0.1", "localhost")
        client = await (await embed_gateway(str(tmp_path / "db"), settings=settings)).tenant().client()
        await webhooks.create(client, url.replace("127.0.0.1", "localhost"))
        ids = await webhooks.submit(client)

        failing = await webhooks.until_webhook(client, lambda webhook: webhook["failingSince"])
        assert "Check the certificate's names" in failing["lastError"]
        await webhooks.put(client, url=url)
        await receiver.until_tasks(ids, "/s3cr3t")

    assert not [each for each in caplog.records if each.name.startswith("http") and "s3cr3t" in each.message]
