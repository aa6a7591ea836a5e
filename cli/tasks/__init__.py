"""`muster tasks`: work for whichever matching worker can take it."""

import typer

from muster.cli.tasks import bulk, edits, logs, submit, views

app = typer.Typer()

app.command()(submit.submit)
app.command("list")(views.list_tasks)
app.command()(views.show)
app.command()(logs.logs)
app.command()(edits.send)
app.command()(edits.update)
app.command()(bulk.cancel)
app.command()(bulk.retry)
