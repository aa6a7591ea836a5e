"""What an operator sees of a gateway."""

from prometheus_client.parser import text_string_to_metric_families

from tests.streams.feeds import worker_input

REGISTER = "mutation ($input: RegisterWorkerInput!) { registerWorker(input: $input) { error { code } } }"
WORKERS = """
    query ($after: String) { workers(after: $after) { nodes { id } pageInfo { hasNextPage endCursor } } }
"""
REGISTERED = {"data": {"registerWorker": {"error": None}}}
# Otherwise a stall of two seconds would leave series out.
PATIENT_SCRAPER = {"X-Prometheus-Scrape-Timeout-Seconds": "30"}


async def try_to_register(client, id):
    """Return the HTTP response."""
    return await client.post(REGISTER, input=worker_input(id))


async def registered_ids(client):
    ids, after = [], None
    while True:
        page = (await client.query(WORKERS, after=after))["workers"]
        ids += [worker["id"] for worker in page["nodes"]]
        if not page["pageInfo"]["hasNextPage"]:
            return sorted(ids)
        after = page["pageInfo"]["endCursor"]


async def get(gateway, path, headers=None):
    return await gateway.http.get(gateway.base_url + path, headers=headers)


async def scrape(gateway, headers=None, query=""):
    """Return a function that sums the samples with a name and some labels."""
    response = await get(gateway, f"/metrics{query}", PATIENT_SCRAPER | (headers or {}))
    assert response.status_code == 200, response.text
    samples = [each for family in text_string_to_metric_families(response.text) for each in family.samples]

    def total(name, **labels):
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )

    return total
