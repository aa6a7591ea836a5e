"""Which addresses use a proxy. Nothing here connects."""

import httpx
import pytest

from muster.outbound.proxies import proxy_for

PROXY = "http://proxy.invalid:3128"


def is_direct(url):
    return proxy_for(httpx.URL(url)) is None


@pytest.fixture(autouse=True)
def proxy(no_inherited_variables, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", PROXY)


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.255.255.254", "127.1", "2130706433", "0x7f.1", "0.0.0.0"),
        *("[::1]", "[0:0:0:0:0:0:0:1]", "[::ffff:127.0.0.2]", "[::ffff:7f00:1]", "[::]"),
        *("localhost", "LOCALHOST", "localhost.", "muster.localhost"),
        *("ip6-localhost", "localhost.localdomain"),
    ],
)
def test_loopback_is_direct(host):
    assert is_direct(f"http://{host}:8080/")
    assert is_direct(f"https://{host}/")


@pytest.mark.parametrize(
    "host",
    ["128.0.0.1", "[::2]", "[::ffff:192.0.2.1]", "127.0.0.1.example", "localhost.example", "alocalhost"],
)
def test_what_only_looks_like_loopback_is_not(host):
    assert not is_direct(f"http://{host}/")


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("fd00::/8", "http://[fd12::1]", "http://[fe00::1]"),
        ("192.0.2.0/25", "http://192.0.2.127", "http://192.0.2.128"),
        ("192.0.2.0/25", "http://[::ffff:192.0.2.1]", "http://[fd12::1]"),
        ("192.0.2.1", "http://192.0.2.1:8080", "http://192.0.2.11"),
        ("fd00::1", "http://[fd00:0::1]", "http://[fd00::2]"),
        ("[fd00::1]:8080", "http://[fd00::1]:8080", "http://[fd00::1]:8081"),
        ("Corp.Example", "http://corp.example.", "http://megacorp.example"),
        ("corp.example", "http://a.b.corp.example", "http://corp.example.net"),
        (".corp.example", "http://a.corp.example", "http://megacorp.example"),
        ("*.corp.example", "http://a.corp.example", "http://megacorp.example"),
        ("corp.example:443", "https://corp.example", "http://corp.example"),
        ("https://corp.example", "https://corp.example", "http://corp.example"),
        ("xn--bcher-kva.example", "http://bücher.example", "http://bucher.example"),
    ],
)
def test_no_proxy(monkeypatch, entry, direct, proxied):
    monkeypatch.setenv("NO_PROXY", f"[broken, a:b:c,, . , {entry} ,other.example")

    assert is_direct(direct)
    assert not is_direct(proxied)


def test_a_star_turns_every_proxy_off(monkeypatch):
    monkeypatch.setenv("no_proxy", "other.example, *")

    assert is_direct("https://corp.example")


def test_the_schemes_own_variable_comes_first_and_lower_case_wins(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://upper.invalid")
    monkeypatch.setenv("https_proxy", "http://lower.invalid")

    chosen = [proxy_for(httpx.URL(f"{scheme}://corp.example")) for scheme in ("https", "http")]

    assert [(each.variable, each.address) for each in chosen] == [
        ("https_proxy", "http://lower.invalid"),
        ("ALL_PROXY", PROXY),
    ]
