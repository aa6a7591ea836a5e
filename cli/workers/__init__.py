"""`muster workers`: the registry, for operators."""

import typer

from muster.cli.workers import apply, register, statuses, views

app = typer.Typer()

app.command("list")(views.list_workers)
app.command()(views.show)
app.command()(register.register)
app.command()(apply.apply)
app.command()(statuses.pause)
app.command()(statuses.resume)
app.command()(statuses.disable)
app.command()(statuses.drain)
app.command()(statuses.archive)
app.command()(statuses.adopt)
