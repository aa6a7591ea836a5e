"""Reads documents, variables and bodies from an argument, a file or standard input."""

import sys
from pathlib import Path
from typing import Annotated, Any

import orjson
import typer

from muster.model.errors import MusterError
from muster.model.json_numbers import read_json

Document = Annotated[str | None, typer.Argument(metavar="DOCUMENT", help="GraphQL, or - for standard input.")]
DocumentFile = Annotated[Path | None, typer.Option("--file", help="Read the document from this file.")]

BODY_HELP = "JSON, or else text. One that begins with { or [ must be JSON. Give - to read standard input."


def read_document(document: str | None, file: Path | None) -> str:
    try:
        if file is not None and document is None:
            return file.read_text(encoding="utf-8")
        if document is not None and file is None:
            return sys.stdin.read() if document == "-" else document
    except (OSError, UnicodeError) as error:
        raise MusterError(f"Cannot read the document: {error}.") from None
    raise MusterError("Give one document: as an argument, as - for standard input, or with --file.")


def read_variables(text: str) -> dict[str, Any]:
    try:
        value = read_json(text)
    except orjson.JSONDecodeError as error:
        raise MusterError(f"--variables is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise MusterError('--variables takes a JSON object, such as {"first": 10}.')
    return value


def read_body(argument: str) -> object:
    try:
        text = sys.stdin.read() if argument == "-" else argument
    except (OSError, UnicodeError) as error:
        raise MusterError(f"Cannot read the body: {error}.") from None
    try:
        body = read_json(text)
    except orjson.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            raise MusterError(
                f"The body begins like JSON, but is not: {error}. Give such text as a JSON string."
            ) from None
        return text
    if body is None:
        raise MusterError("The body may not be null. Give another value, such as {}.")
    return body
