"""The manual's `muster` and `make` commands are parsed by the real programs, and not carried out."""

import pytest
import typer

from muster.cli import app
from tests.docs.manual import ROOT, calls, commands, each
from tests.support.programs import require_program, run_program, succeeded

MUSTER = typer.main.get_command(app)


def parse(arguments, command=MUSTER):
    if not hasattr(command, "commands"):
        command.make_context(command.name, list(arguments)).close()
        return
    # A group gets its bare parser, since its context would act on --install-completion.
    _, rest, _ = command.make_parser(typer.Context(command)).parse_args(list(arguments))
    if rest:
        assert rest[0] in command.commands, f"No such command: {rest[0]}"
        parse(rest[1:], command.resolve_command(typer.Context(command), rest)[1])


@each("arguments", commands("muster"))
def test_a_muster_command_parses(arguments):
    parse(arguments)


@each("arguments", commands("make"))
async def test_a_make_command_has_a_recipe_that_parses(arguments):
    make, apart_from_our_own_make = require_program("make"), {"MAKEFLAGS": "", "ARGS": ""}
    recipe = succeeded(
        await run_program(make, "--dry-run", *arguments, cwd=ROOT, env=apart_from_our_own_make)
    )

    assert ".venv/bin/" in recipe or ".ci/platform " in recipe
    for call in calls("muster", recipe):
        parse(call)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("muster srve", "No such command"),
        ("true  # first\nA=b .venv/bin/muster serve \\\n  --prot 1 | cat", "No such option"),
        ("TOKEN=$(muster token revoke)", "token_id"),
    ],
)
def test_a_wrong_command_would_be_noticed(script, complaint):
    [arguments] = calls("muster", script)
    with pytest.raises(Exception, match=complaint):
        parse(arguments)
