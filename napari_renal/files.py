"""Writing files so that a failure leaves the old ones whole."""

import itertools
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from napari_renal.errors import RenalError


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:  # or a power cut could leave the new name empty
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise RenalError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check that the folder is writable and that the disk has room."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """The first of "name", "name (2)", "name (3)" and so on that is not taken."""
    names = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
    return next(itertools.filterfalse(is_taken, names))


def data_folder() -> Path:
    """Where the default study lives. NAPARI_RENAL_HOME moves it."""
    return Path(os.environ.get("NAPARI_RENAL_HOME") or platformdirs.user_data_dir("napari-renal"))


def cache_folder() -> Path:
    """Where compiled models and samples live. NAPARI_RENAL_CACHE moves it."""
    return Path(os.environ.get("NAPARI_RENAL_CACHE") or platformdirs.user_cache_dir("napari-renal"))
