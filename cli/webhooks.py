"""`muster webhooks`: subscriptions whose changes the gateway posts to a URL."""

from typing import Annotated

import typer

from muster.cli.calling import with_client
from muster.cli.documents import Document, DocumentFile, read_document, read_variables
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice, print_table, to_the_second
from muster.client import Client, Json, Webhook

app = typer.Typer(help="Have changes posted to a URL.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `muster webhooks list` shows it.")]
After = Annotated[
    str | None, typer.Option(metavar="CURSOR", help="Go on from this cursor, or with `now` from the newest.")
]


@app.command()
def put(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Unique within the tenant.")],
    document: Document = None,
    *,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="The receiver's.")] = None,
    file: DocumentFile = None,
    variables: Annotated[str | None, typer.Option(metavar="JSON", help="An object of variables.")] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Keep its changes until `resume`.")] = False,
    after: After = None,
    rotate_secret: Annotated[
        bool, typer.Option("--rotate-secret", help="Make a new secret. The old one signs too, for a day.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a webhook, or change what is given. Prints a new secret, which is shown only once.

    A new one needs --url, and a subscription as DOCUMENT.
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
    """List your webhooks, or with MODERATE all, and why any is failing."""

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
    """Keep its changes until `resume`."""
    typer.echo(plain(_sentence(with_client(lambda client: client.webhooks.pause(name)))))


@app.command()
def resume(name: Name, after: After = None) -> None:
    """Go on from where it stopped, and try at once."""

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
