"""A worker's values as text, written as the options and the cells of a file take them."""

from collections.abc import Iterable

import typer

from muster.cli.output import plain, print_json
from muster.cli.workers.finding import Worker
from muster.client import Json


def load_text(worker: Worker) -> str:
    current, ceiling = worker["concurrency"]["current"], worker["concurrency"]["maxConcurrent"]
    return str(current) if ceiling is None else f"{current}/{ceiling}"


def subject_text(subject: Json) -> str:
    return "{kind} {ref}".format_map(subject)


def definition_text(pin: Json) -> str:
    return "{definitionId} {version} {hash}".format_map(pin)


def capabilities_text(capabilities: Iterable[Json]) -> str:
    return ", ".join(
        "{ref}={hash}".format_map(each) if each["hash"] else each["ref"] for each in capabilities
    )


def labels_text(labels: Iterable[Json]) -> str:
    return ", ".join("{key}={value}".format_map(each) for each in labels)


def workers_text(count: int) -> str:
    return "1 worker" if count == 1 else f"{count} workers"


def print_state(worker: Worker, state: str, as_json: bool) -> None:
    if as_json:
        print_json(worker)
    else:
        typer.echo(f"{plain(worker['id'])} is {state}.")
