"""`muster throttles`: limits on the runs of the tasks that name them."""

import re
from typing import Annotated

import typer

from muster.cli.calls import with_client
from muster.cli.options import LARGEST_INT, AsJson
from muster.cli.output import plain, print_json, print_notice, print_table
from muster.cli.times import UNIT_SECONDS, duration_seconds
from muster.client import Client, Json, Rate, Throttle, ThrottleLimits

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that tasks give in --throttle.")]

_NONE = "none"


@app.command()
def put(
    name: Name,
    max_running: Annotated[
        str | None, typer.Option(metavar="N", help="The most open runs for each key. 0 pauses it.")
    ] = None,
    rate: Annotated[
        str | None,
        typer.Option(
            metavar="N/DURATION", help="How fast runs may begin for each key, such as 5/s or 100/10m."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create or change a throttle.

    It applies to queued tasks too. A limit that you leave out stays as it is, and `none` lifts it. This needs
    the scope moderate.
    """
    if "=" in name:
        raise typer.BadParameter(
            "give a name with no `=KEY`: each key has the same limits", param_hint="NAME"
        )
    limits = ThrottleLimits()
    if max_running is not None:
        limits["max_running"] = _read_max_running(max_running.strip().lower())
    if rate is not None:
        limits["rate"] = _read_rate(rate.strip().lower())

    async def send(client: Client) -> tuple[Throttle | None, Throttle]:
        known = {each.name: each async for each in client.throttles.list()}
        return known.get(name), await client.throttles.put(name, **limits)

    was, throttle = with_client(send)
    if as_json:
        print_json(_as_json(throttle))
        return
    _print([throttle])
    if was is None:
        print_notice("This is a new throttle, which no task names yet.")
    elif throttle.max_running == 0 != was.max_running:
        print_notice(f"To resume, put it with --max-running {_max_running_text(was.max_running)}.")


@app.command("list")
def list_throttles(
    key: Annotated[str | None, typer.Option(help="Count only the tasks with this key.")] = None,
    as_json: AsJson = False,
) -> None:
    """List throttles, with their open runs and queued tasks."""

    async def read(client: Client) -> list[Throttle]:
        return [each async for each in client.throttles.list(key=key)]

    throttles = with_client(read)
    if as_json:
        print_json([_as_json(each) for each in throttles])
    elif throttles:
        _print(throttles)
    else:
        print_notice("There is no throttle. `muster throttles put` makes one.")


@app.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Delete a throttle that no open task or schedule names. This needs the scope moderate."""
    with_client(lambda client: client.throttles.delete(name))
    if as_json:
        print_json({"name": name})
    else:
        typer.echo(plain(f"Deleted {name}."))


def _read_max_running(text: str) -> int | None:
    if text == _NONE:
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > LARGEST_INT:
        raise typer.BadParameter(f"give from 0 to {LARGEST_INT}, or {_NONE}", param_hint="--max-running")
    return int(text)


def _read_rate(text: str) -> Rate | None:
    if text == _NONE:
        return None
    if match := re.fullmatch(r"([0-9]{1,10})/([0-9]{0,10})([smhd])", text):
        rate = Rate(int(match[1]), duration_seconds((match[2] or "1") + match[3]) or 0)
        if 0 < min(rate) <= max(rate) <= LARGEST_INT:
            return rate
    hint = f"give 1 or more whole runs and a duration in s, m, h or d, such as 5/s or 1/2s, or {_NONE}"
    raise typer.BadParameter(hint, param_hint="--rate")


def _as_json(throttle: Throttle) -> Json:
    rate = throttle.rate and {"count": throttle.rate.runs, "perSeconds": throttle.rate.per_seconds}
    counts = {"running": throttle.running, "queued": throttle.queued}
    return {"name": throttle.name, "maxRunning": throttle.max_running, "rate": rate, **counts}


def _print(throttles: list[Throttle]) -> None:
    rows = (
        (each.name, _max_running_text(each.max_running), _rate_text(each.rate), each.running, each.queued)
        for each in throttles
    )
    print_table(["Name", "Max running", "Rate", "Running", "Queued"], rows)


def _max_running_text(most: int | None) -> str:
    return _NONE if most is None else str(most or "0 (paused)")


def _rate_text(rate: Rate | None) -> str:
    if rate is None:
        return _NONE
    unit = next(unit for unit in "dhms" if rate.per_seconds % UNIT_SECONDS[unit] == 0)
    length = rate.per_seconds // UNIT_SECONDS[unit]
    return f"{rate.runs}/{'' if length == 1 else length}{unit}"
