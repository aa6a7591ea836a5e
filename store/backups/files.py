"""Atomic writes: a backup gets its name only once it is whole, private and on the disk."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from muster.model.errors import SetupError


def require_new(file: Path) -> None:
    if file.exists():
        raise SetupError(f"{file} exists already. Name a new file.")
    require_folder_of(file)


def require_folder_of(file: Path) -> None:
    if not file.parent.is_dir():
        raise SetupError(f"There is no folder {file.parent}. Create it first.")


def name_for_replaced(file: Path) -> Path:
    name = f"{file}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())


@contextmanager
def draft_beside(file: Path) -> Iterator[Path]:
    """An empty file on the same file system, which is deleted unless it is published."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.draft-") as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft


def publish(draft: Path, file: Path) -> None:
    _sync(draft)
    draft.replace(file)
    _sync(file.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
