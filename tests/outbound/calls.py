"""Requests that make a gateway call its issuer or its directory."""

from tests.support.client import Client

TYPENAME = "{ __typename }"


async def takes_a_jwt(gateway, provider):
    return (await Client(gateway, provider.sign()).post(TYPENAME)).is_success


async def finds_a_recipient(gateway):
    client = await gateway.tenant("acme").client()
    answer = (await client.post('{ recipient(ref: "support") { available } }')).json()
    return answer.get("data") == {"recipient": {"available": True}}
