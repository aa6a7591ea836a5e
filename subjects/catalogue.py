"""The catalogue of agent definitions. A published version never changes."""

from collections.abc import Awaitable

from muster.model.callers import Caller
from muster.model.content import text_content
from muster.model.errors import ErrorCode, refusal
from muster.model.records import sha256
from muster.model.subjects import Definition, DefinitionPin
from muster.store.queries import subjects
from muster.store.queries.subjects import DEFINITIONS
from muster.store.store import LONG_TEXT_ROWS, Store
from muster.store.transaction import Transaction


async def definitions(store: Store, tenant: str, definition_id: str) -> list[Definition]:
    store.limits.check_id("definitionId", definition_id)
    return await store.scan(tenant, subjects.definition_versions, definition_id)


def long_text(store: Store, tenant: str, definition: Definition) -> Awaitable[str]:
    """A definition's long content, which its record is read without."""
    version, definition_id = definition.version, definition.definition_id
    return store.related(tenant, subjects.definition_texts, version, definition_id, rows=LONG_TEXT_ROWS)


async def publish_definition(
    store: Store, caller: Caller, definition_id: str, version: str, content: str
) -> Definition:
    limits = store.limits
    limits.check_id("definitionId", definition_id)
    limits.check_id("version", version)
    limits.check_content("content", content)
    digest = sha256(content.encode())

    async def command(tx: Transaction) -> Definition:
        published = await subjects.definition(tx, definition_id, version)
        if published is None:
            if await subjects.count_versions(tx, definition_id) >= limits.definition_versions:
                raise limits.exceeded("definition_versions", "The number of this definition's versions")
            return tx.put(
                DEFINITIONS, Definition(definition_id, version, digest, text_content(content), tx.now)
            )
        if published.hash != digest:
            raise refusal(
                ErrorCode.CONFLICT,
                f"Version {version!r} of {definition_id!r} has other content. Publish a new version.",
            )
        return published

    return (await store.write(caller, command)).value


async def check_published(tx: Transaction, pin: DefinitionPin) -> None:
    published = await subjects.definition(tx, pin.definition_id, pin.version)
    name = f"Version {pin.version!r} of {pin.definition_id!r}"
    if published is None:
        raise refusal(ErrorCode.DEFINITION_MISMATCH, f"{name} has not been published.")
    if published.hash != pin.hash:
        raise refusal(ErrorCode.DEFINITION_MISMATCH, f"{name} was published with the hash {published.hash}.")
