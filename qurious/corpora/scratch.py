"""A database for what would otherwise grow in memory with the corpus."""

import contextlib
import sqlite3
from collections.abc import Iterator

from qurious.errors import UserError

CACHE_KILOBYTES = 64_000


@contextlib.contextmanager
def scratch_database(*tables: str) -> Iterator[sqlite3.Cursor]:
    """Stays in memory while small, then spills to a nameless file, which not even a kill leaves behind."""
    # tf.data resumes a generator from whichever of its threads is free, though never from two at once.
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KILOBYTES}")
        try:
            for table in tables:
                database.execute(f"CREATE TABLE {table}")
            yield database.cursor()
        except sqlite3.OperationalError as error:
            raise UserError(f"cannot write temporary files ({error}); set TMPDIR to a disk with room") from None
