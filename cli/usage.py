"""`muster usage`: what the runs of a period cost."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

import typer

from muster.cli.calls import with_client
from muster.cli.formats import to_the_second
from muster.cli.options import AsJson, refuse_options
from muster.cli.output import print_csv, print_json, print_notice, print_table
from muster.cli.times import Period, When, parse_when_or_date
from muster.client import Client, Json, UsageReport, UsageRow
from muster.client.usage import read_usage
from muster.model.errors import SetupError

_DEFAULT_PERIOD = timedelta(days=7)
_MOST_GROUPS = 3
_AMOUNTS = ("runs", "run_seconds", "machine_seconds", "tokens", "tool_calls", "cost_micros")
_HEADINGS = ("Runs", "Run time", "Machine time", "Tokens", "Tool calls", "Cost")


class Group(StrEnum):
    DAY = "day"
    WORKER = "worker"
    DEFINITION = "definition"
    SETTLEMENT_ACCOUNT = "account"
    POOL = "pool"


Columns = dict[str, Callable[[UsageRow], object]]

_COLUMNS: dict[Group, Columns] = {
    Group.DAY: {"day": lambda row: row.day and row.day.date()},
    Group.WORKER: {"worker": lambda row: row.worker_id},
    Group.DEFINITION: {
        "definition": lambda row: row.definition and row.definition.definition_id,
        "version": lambda row: row.definition and row.definition.version,
    },
    Group.SETTLEMENT_ACCOUNT: {"account": lambda row: row.settlement_account_ref},
    Group.POOL: {"pool": lambda row: row.pool},
}


def _group(text: str) -> Group:
    if text.lower() not in set(Group):
        raise typer.BadParameter(f"{text!r} is not one of {', '.join(Group)}. For a label, use --label.")
    return Group(text.lower())


def _time(text: str, default: str) -> Any:
    help_text = f"{text} A duration ago such as 30d, a date in UTC, or a time with its zone."
    return typer.Option(parser=parse_when_or_date, metavar="WHEN", help=help_text, show_default=default)


def usage(
    context: typer.Context,
    period: Annotated[
        Period | None,
        typer.Option(
            case_sensitive=False, metavar="NAME", help=f"{', '.join(Period)}. Weeks begin on Monday, in UTC."
        ),
    ] = None,
    since: Annotated[When | None, _time("The start of the period.", "7 days before its end")] = None,
    before: Annotated[When | None, _time("The end of the period, which is left out.", "now")] = None,
    by: Annotated[
        list[Group] | None,
        typer.Option(
            parser=_group, metavar="GROUP", help=f"Group by one of {', '.join(Group)}. Repeat for several."
        ),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Group by this label of the tasks.")
    ] = None,
    as_json: AsJson = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV. Text that looks like a formula gets an apostrophe.")
    ] = False,
) -> None:
    """Total the time, tokens and cost of the runs that ended in a period.

    Give up to three of --by and --label. Without the scope moderate, only your own work is counted.
    """
    groups, keys = [group for group in Group if group in (by or ())], list(dict.fromkeys(label or ()))
    if len(groups) + len(keys) > _MOST_GROUPS:
        raise SetupError(f"Give at most {_MOST_GROUPS} of --by and --label together.")
    if as_json and as_csv:
        raise SetupError("Give --json or --csv, but not both.")
    for key in keys:
        if "=" in key:
            print_notice(
                f"--label takes a key to group by, so `{key}` is read as one key, and not as a filter."
            )
    if period:
        refuse_options(context, "--period gives both ends", "since", "before")
    start, end = period.bounds(datetime.now(UTC)) if period else _between(since, before)

    async def read(client: Client) -> tuple[Json, Json]:
        report = await read_usage(client, start, end, [group.name for group in groups], keys)
        return report, await client.read("{ viewer { principal scopes } }", {})

    report, viewer = with_client(read)
    if "MODERATE" not in viewer["scopes"]:
        print_notice(f"This is only the work of {viewer['principal']}. MODERATE is needed for everyone's.")
    rows, columns = UsageReport.decode(report).rows, _columns(groups, keys)
    if as_json:
        print_json(report)
    elif as_csv:
        cells = ([*(cell(row) for cell in columns.values()), *_amounts(row)] for row in rows)
        print_csv([*columns, *_AMOUNTS], cells)
    else:
        span = f"from {to_the_second(report['from'])} until {to_the_second(report['to'])}"
        print_notice(f"Runs that ended {span}:" if rows else f"No run ended {span}.")
        _print_table(columns, rows)


def _between(since: When | None, before: When | None) -> tuple[datetime, datetime]:
    end = before.ago() if before else datetime.now(UTC)
    start = (
        since.ago()
        if since
        else max(end, datetime.min.replace(tzinfo=UTC) + _DEFAULT_PERIOD) - _DEFAULT_PERIOD
    )
    if start >= end:
        raise SetupError("--since must be earlier than --before, which is now unless it is given.")
    return start, end


def _columns(groups: Sequence[Group], keys: Sequence[str]) -> Columns:
    def of_label(key: str) -> Callable[[UsageRow], object]:
        return lambda row: row.labels.get(key)

    columns = {name: cell for group in groups for name, cell in _COLUMNS[group].items()}
    return columns | {f"label:{key}": of_label(key) for key in keys}


def _amounts(row: UsageRow) -> list[Any]:
    return [getattr(row, name) for name in _AMOUNTS]


def _print_table(columns: Columns, rows: Sequence[UsageRow]) -> None:
    if not rows:
        return
    lines = [
        [
            *("(none)" if cell(row) is None else cell(row) for cell in columns.values()),
            *_in_words(*_amounts(row)),
        ]
        for row in rows
    ]
    if len(rows) > 1:
        totals = map(sum, zip(*map(_amounts, rows), strict=True))
        lines.append(["Total", *[""] * (len(columns) - 1), *_in_words(*totals)])
    headings = [name.removeprefix("label:") if ":" in name else name.capitalize() for name in columns]
    print_table([*headings, *_HEADINGS], lines, numeric_from=len(columns))


def _in_words(runs: int, ran: float, held: float, tokens: int, tool_calls: int, micros: int) -> list[str]:
    cost = f"{micros // 10**6:,}.{micros % 10**6:06}"
    return [f"{runs:,}", _clock(ran), _clock(held), f"{tokens:,}", f"{tool_calls:,}", cost]


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:,}:{minutes % 60:02}:{second:02}"
