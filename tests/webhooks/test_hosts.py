"""Which addresses may be called. The rules are tried without connecting to anything."""

import pytest
import yaml

from muster.gateway.settings.gateway import Settings
from muster.model.errors import SetupError
from muster.outbound.allowed_hosts import AllowedHosts, parse_url
from tests.support.webhooks import IDLE, allowing, create, put, submit, try_put, until_webhook

HOSTS = AllowedHosts(
    [
        "App.Example.",
        "*.hooks.example",
        "tls.example:443",
        "192.0.2.1",
        "[2001:db8::1]:8443",
        "bücher.example",
    ]
)


def is_allowed(text):
    url = parse_url(text)
    return url is not None and HOSTS.allows(url)


@pytest.mark.parametrize(
    "url",
    [
        "http://app.example",
        "HTTPS://APP.EXAMPLE.:8443/path?a=b#c",
        "https://other.example:secret@app.example/",
        "https://a.b.hooks.example/",
        "https://tls.example/",
        "http://tls.example:443/",
        "http://192.0.2.1:9000/",
        "https://[2001:DB8:0:0::1]:8443/",
        "https://xn--bcher-kva.example/",
        "https://BÜCHER.example/",
    ],
)
def test_any_spelling_of_an_allowed_host_passes(url):
    assert is_allowed(url)


@pytest.mark.parametrize(
    "url",
    [
        "http://app.example@other.example/",
        "http://app.example:80@other.example/",
        "http://app.example\\@other.example/",
        "http://other.example#@app.example/",
        "http://other.example?@app.example/",
        "http://other.example/app.example",
        "http://other.example\\.hooks.example/",
        "http://other.example%2f.hooks.example/",
        "http://other.example\n.hooks.example/",
        "http://app.example.other.example/",
        "http://myapp.example/",
        "http://sub.app.example/",
        "http://app.example../",
        "http://hooks.example/",
        "http://.hooks.example/",
        "http://myhooks.example/",
        "http://tls.example/",
        "https://tls.example:444/",
        "http://app.example:0/",
        "http://app.example:65536/",
        "http://app.example:port/",
        "http://192.0.2.10/",
        "http://3221225985/",
        "http://[::ffff:192.0.2.1]/",
        "https://[2001:db8::1]/",
        "https://[2001:db8::1%25eth0]:8443/",
        "http://xn--/",
        "ws://app.example/",
        "//app.example/",
        "app.example",
        "http:///app.example",
        "",
    ],
)
def test_no_other_address_does(url):
    assert not is_allowed(url)


@pytest.mark.parametrize(
    "entry", ["*", "*.", "*.1", "a.*.example", "https://a.example", "a.example/b", "::1", "a:0"]
)
def test_an_entry_that_is_no_host_stops_the_start(monkeypatch, entry):
    monkeypatch.setenv("MUSTER_WEBHOOKS_ALLOWED_HOSTS", f"a.example, {entry}")

    with pytest.raises(SetupError, match=r"webhooks.allowed_hosts.*is not a host"):
        Settings.load()


async def test_by_default_no_host_is_allowed(gateway):
    refused = await try_put(await gateway.tenant().client(), url="http://127.0.0.1/", **IDLE)

    assert "webhooks.allowed_hosts" in refused["error"]["message"]


async def test_a_host_that_is_no_longer_allowed_is_not_called(receiver, embed_gateway, tmp_path):
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=allowing())
    client = await gateway.tenant().client()
    await create(client, receiver.url)
    gateway.settings_file.write_text(yaml.safe_dump(allowing("localhost")))
    await gateway.restart()

    ids = await submit(client)

    failing = await until_webhook(client, lambda webhook: webhook["failingSince"])
    assert failing["lastError"] == "Its host is not in the gateway's setting webhooks.allowed_hosts."
    assert receiver.calls == []
    await put(client, url=f"http://localhost:{receiver.port}/")
    await receiver.until_tasks(ids)
