"""How often a gateway has left an execution to the stock executor."""

from collections import Counter
from contextlib import asynccontextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import EmbeddedGateway


async def fallbacks_of(gateway):
    """By reason."""
    if isinstance(gateway, EmbeddedGateway):
        text = gateway.app.service.metrics.render().decode()
    else:
        admin = await gateway.tenant().client()
        headers = {"Authorization": f"Bearer {admin.token}"}
        text = (await gateway.http.get(f"{gateway.base_url}/metrics", headers=headers)).text
    # Parsing all the other metrics would take longer than most tests do.
    lines = [line for line in text.splitlines() if "muster_executor_fallbacks_total" in line]
    [family] = text_string_to_metric_families("\n".join(lines))
    return Counter({each.labels["reason"]: each.value for each in family.samples})


@asynccontextmanager
async def only_compiled(gateway):
    """Fails if a document that is sent meanwhile falls back, other than for an error or introspection."""
    before = await fallbacks_of(gateway)
    yield
    needless = (await fallbacks_of(gateway) - before).keys() & {"size", "bug"}
    assert not needless, (
        f"A document was not compiled, for its {needless}. See docs/how-to/run-in-production.md#metrics."
    )
