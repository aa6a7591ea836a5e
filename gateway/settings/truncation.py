"""Looks for signs that a settings file was cut off, since most beginnings of a YAML file are valid too."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

from muster.gateway.settings.file import is_markdown
from muster.model.pools import DeclaredPool
from muster.model.records import record

_DEEPEST = 20  # An alias can make a mapping hold itself.


class Completeness(Enum):
    WHOLE = auto()
    DOUBTFUL = auto()
    """A cut and a deliberate edit would look the same. Only time tells them apart."""
    CUT = auto()


@record
class FileVersion:
    """The content of a settings file at one time."""

    path: Path
    content: bytes
    keys: Mapping[str, Any]
    pools: list[DeclaredPool]

    @property
    def is_closed(self) -> bool:
        """Front matter and JSON are not valid without their ends, and `...` is YAML's own mark of one."""
        text = self.content.strip()
        return is_markdown(self.path) or text.startswith(b"{") or text.endswith(b"\n...")

    @property
    def ends_within_a_line(self) -> bool:
        # NUL is the other half of a line break in UTF-16.
        return not self.content.rstrip(b" \t\0").endswith((b"\n", b"\r"))


def completeness_of(
    new: FileVersion, former: FileVersion | None, committed: Sequence[DeclaredPool]
) -> Completeness:
    """`former` is the version that this gateway last applied, if any."""
    if new.is_closed or all(pool in new.pools for pool in committed):
        return Completeness.WHOLE
    has_lost_its_end = not _has_last_entry_of(former.keys, new.keys) if former else _drops(new, committed)
    if not new.ends_within_a_line:
        return Completeness.DOUBTFUL if has_lost_its_end else Completeness.WHOLE
    # Some editors write no final line break, so that alone proves nothing.
    if former and former.content.startswith(new.content):
        is_split = former.content[len(new.content) :][:1] not in (b"", b"\n", b"\r")
        return Completeness.CUT if is_split else Completeness.DOUBTFUL
    return Completeness.CUT if has_lost_its_end and _drops(new, committed) else Completeness.DOUBTFUL


def _drops(new: FileVersion, committed: Sequence[DeclaredPool]) -> bool:
    """The default pool never leaves. Without its section, it falls back to this host."""
    drivers = {(pool.tenant, pool.name): pool.settings.recipe.driver for pool in new.pools}
    return any(
        (driver := drivers.get((pool.tenant, pool.name))) is None
        or driver == "local" != pool.settings.recipe.driver
        for pool in committed
    )


def _has_last_entry_of(former: object, new: object) -> bool:
    """Whatever else a cut takes, it takes the file's last key or the last item of its last list."""
    for _ in range(_DEEPEST):
        if isinstance(former, list) and former:
            return isinstance(new, list) and len(new) >= len(former)
        if not isinstance(former, Mapping) or not former:
            break
        last = list(former)[-1]
        if not isinstance(new, Mapping) or last not in new:
            return False
        former, new = former[last], new[last]
    return new is not None or former is None
