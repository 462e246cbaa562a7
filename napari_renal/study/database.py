"""One slide's SQLite file: opening it and running transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path

from napari_renal.errors import StudyError

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_version(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StudyError(
            f"{path} was written by a newer napari-renal (format {version}; this one reads "
            f"{FORMAT_VERSION}). Upgrade napari-renal to open it."
        )
    if version != FORMAT_VERSION:
        raise StudyError(f"{path} is not part of a napari-renal study. Restore it from a backup.")


class Database:
    """A connection that threads share. It keeps the rollback journal: WAL is unsafe on shares."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explained():
            self._sql = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
        try:
            with self._explained():
                self._sql.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -65536;")
                if create:
                    schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
                    self._sql.executescript(
                        f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                    )
                check_version(self._sql.execute("PRAGMA user_version").fetchone()[0], path)
        except StudyError:
            self._sql.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            yield self._sql

    @contextmanager
    def writing(self, *, revise: bool = True) -> Iterator[sqlite3.Connection]:
        """One transaction. Nested uses join the outer one."""
        with self._lock, self._explained():
            if self._sql.in_transaction:
                yield self._sql
                return
            self._sql.execute("BEGIN IMMEDIATE")
            with self._sql:
                yield self._sql
                if revise:
                    self._sql.execute("UPDATE revision SET number = number + 1")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except sqlite3.DatabaseError as error:
            raise StudyError(
                f"Cannot use {self.path}: {error}. Earlier work is unchanged. Check that the "
                "folder is writable, that the disk has room and that the file is not damaged."
            ) from error
