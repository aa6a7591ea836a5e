"""`muster tasks`: work for whichever matching worker can take it."""

import typer

from muster.cli.tasks import cancelling, listing, logs, retrying, sending, showing, submitting, updating

app = typer.Typer(help="Submit, follow, steer and retry tasks.", no_args_is_help=True)

app.command()(submitting.submit)
app.command("list")(listing.list_tasks)
app.command()(showing.show)
app.command()(logs.logs)
app.command()(sending.send)
app.command()(updating.update)
app.command()(cancelling.cancel)
app.command()(retrying.retry)
