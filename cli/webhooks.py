"""`muster webhooks`: subscriptions whose changes the gateway posts to a URL."""

from typing import Annotated

import typer

from muster.cli.calls import with_client
from muster.cli.formats import to_the_second
from muster.cli.inputs import Document, DocumentFile, read_document, read_variables
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice, print_table
from muster.client import Client, Json, Webhook

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `muster webhooks list` shows it.")]
After = Annotated[
    str | None, typer.Option(metavar="CURSOR", help="Go on from this cursor, or with `now` from the newest.")
]


@app.command()
def put(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The webhook's name.")],
    document: Document = None,
    *,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Where to post the changes.")
    ] = None,
    file: DocumentFile = None,
    variables: Annotated[str | None, typer.Option(metavar="JSON", help="An object of variables.")] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Post nothing until `resume`.")] = False,
    after: After = None,
    rotate_secret: Annotated[
        bool, typer.Option("--rotate-secret", help="Make a new secret. The old one signs too, for a day.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create or change a webhook.

    A new one needs --url, and a subscription as DOCUMENT. Its secret is printed only once. For an existing
    one, what you do not give stays as it is.
    """
    source = None if document is None and file is None else read_document(document, file)
    values = None if variables is None else read_variables(variables)

    async def send(client: Client) -> Webhook:
        return await client.webhooks.put(
            name,
            url=url,
            document=source,
            variables=values,
            paused=paused or None,
            after=await _cursor(client, after),
            rotate_secret=rotate_secret,
        )

    webhook = with_client(send)
    if as_json:
        print_json(_as_json(webhook) | {"secret": webhook.secret})
        return
    secret = "is shown only this once" if webhook.secret else "is as it was. --rotate-secret makes a new one"
    print_notice(f"{_sentence(webhook)} Its secret {secret}.")
    if webhook.secret:
        typer.echo(webhook.secret)


@app.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List your webhooks, and why any is failing. The scope moderate lists everyone's."""

    async def read(client: Client) -> list[Webhook]:
        return [each async for each in client.webhooks.list()]

    webhooks = with_client(read)
    if as_json:
        print_json([_as_json(each) for each in webhooks])
    elif webhooks:
        rows = ((each.name, each.owner, each.url, _state(each), each.last_error) for each in webhooks)
        print_table(("Name", "Owner", "URL", "State", "Last error"), rows)
    else:
        print_notice("There is no webhook.")


@app.command()
def pause(name: Name) -> None:
    """Stop posting. Its changes are kept for `resume`."""
    typer.echo(plain(_sentence(with_client(lambda client: client.webhooks.pause(name)))))


@app.command()
def resume(name: Name, after: After = None) -> None:
    """Post again at once, from where it stopped."""

    async def send(client: Client) -> Webhook:
        return await client.webhooks.put(name, paused=False, after=await _cursor(client, after))

    typer.echo(plain(_sentence(with_client(send))))


@app.command()
def delete(name: Name) -> None:
    """Delete a webhook. What it has not delivered is dropped."""
    with_client(lambda client: client.webhooks.delete(name))
    typer.echo(f"{plain(name)} is deleted.")


async def _cursor(client: Client, after: str | None) -> str | None:
    return str((await client.execute("{ cursor }"))["cursor"]) if after == "now" else after


def _state(webhook: Webhook) -> str:
    if webhook.paused:
        return "paused"
    since = webhook.failing_since
    return f"failing since {to_the_second(since.isoformat())}" if since else "active"


def _sentence(webhook: Webhook) -> str:
    return f"{webhook.name} is {_state(webhook)}. {webhook.last_error or ''}".rstrip()


def _as_json(webhook: Webhook) -> Json:
    return {
        "name": webhook.name,
        "owner": webhook.owner,
        "url": webhook.url,
        "document": webhook.document,
        "variables": webhook.variables,
        "paused": webhook.paused,
        "cursor": webhook.cursor,
        "failingSince": webhook.failing_since,
        "lastError": webhook.last_error,
    }
