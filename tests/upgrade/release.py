"""Each released `muster`, taken from git history and run on this environment's dependencies."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import require_program, run_program, succeeded


@dataclass(frozen=True)
class Release:
    version: str
    commit: str
    revision: str
    command_module: str
    scopes: tuple[str, ...]

    @property
    def every_scope(self):
        """As options of `muster token create`."""
        return [f"--scope={name}" for name in self.scopes]


_FIRST_SCOPES = ("write", "dispatch", "directory", "moderate", "admin")
V0_1 = Release("0.1", "96299ea004190b473918cabaef35377bab329468", "0003", "muster.gateway.cli", _FIRST_SCOPES)
V0_2 = Release(
    "0.2", "1a816e0e15e3fa25b3f24b5e4b788327242db9cd", "0010", "muster.cli", (*_FIRST_SCOPES, "manage_access")
)
RELEASES = (V0_1, V0_2)
LATEST = RELEASES[-1]

_LAUNCHER = """#!{python}
import sys

# Ahead of the checkout, which is installed in this environment under the same name.
sys.path.insert(0, {source!r})
import muster.model.errors

assert muster.model.errors.__file__.startswith({source!r}), muster.model.errors.__file__
{start}
"""


async def git(*args):
    return succeeded(await run_program(require_program("git"), "-C", Path(__file__).parents[2], *args))


async def install_release(folder, release=LATEST):
    """Unpack a release into `folder`, and return the path of its command.

    Beside the command is `python`, which runs a script on the release's `muster` package.
    """
    archive = folder / "release.tar"
    await git("archive", "--output", archive, release.commit)
    succeeded(await run_program(require_program("tar"), "-xf", archive, "-C", folder))
    starts = {
        "muster": f"from {release.command_module} import main; main()",
        "python": "import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')",
    }
    for name, start in starts.items():
        launcher = folder / name
        launcher.write_text(_LAUNCHER.format(python=sys.executable, source=str(folder / ".src"), start=start))
        launcher.chmod(0o755)
    return folder / "muster"


async def create_token(program, database, principal, *options):
    command = ("token", "create", "--database", database, "--principal", principal, *options)
    return succeeded(await run_program(program, *command)).strip()
