"""CSV in which names stay text when a spreadsheet opens it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from napari_renal.files import atomic_file

FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_ROWS_AT_A_TIME = 50_000
_PLAIN_BELOW = 1e10  # larger numbers are written with an exponent


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends rows. The file appears only when the block succeeds."""
    with atomic_file(path) as scratch, scratch.open("wb") as file:

        def append(table: pd.DataFrame) -> None:
            if file.tell() == 0:  # Excel reads µ as µ only after a byte-order mark
                heading = table.head(0).to_csv(index=False, lineterminator="\r\n")
                file.write(heading.encode("utf-8-sig"))
            for start in range(0, len(table) if table.size else 0, _ROWS_AT_A_TIME):
                file.write(_lines(table.iloc[start : start + _ROWS_AT_A_TIME]))

        yield append


def unescaped(text: str) -> str:
    """A cell as it was before it was guarded against being run as a formula."""
    return text[1:] if text.startswith("'") and re.match(FORMULA_START, text[1:]) else text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with csv_writer(path) as append:
        append(table)


def _lines(table: pd.DataFrame) -> pa.Buffer:
    """A column at a time, which is many times quicker than pandas. Arrow's own writer is as quick,
    but it quotes every text and drops the point from a whole number."""
    cells = [_cells(column) for _, column in table.round(6).items()]
    empty = "" if len(cells) > 1 else '""'  # readers skip an empty line
    rows = pc.binary_join_element_wise(*(pc.fill_null(own, empty) for own in cells), ",")
    ended = pc.binary_join_element_wise(rows, "\r\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "")[0].as_buffer()


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        numbers = _array(column)
        text = numbers.cast(pa.string())
        if column.dtype.kind != "f":
            return text
        is_whole = pc.and_(
            pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), _PLAIN_BELOW)
        )
        return pc.binary_join_element_wise(text, pc.if_else(is_whole, ".0", ""), "")
    distinct = _array(column.astype("string")).cast(pa.string()).dictionary_encode()
    # An apostrophe goes before any text that a spreadsheet would run as a formula.
    guarded = pc.replace_substring_regex(distinct.dictionary, FORMULA_START, r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(guarded, '"', '""'), '"', "")
    shown = pc.if_else(pc.match_substring_regex(guarded, '[",\r\n]'), quoted, guarded)
    return shown.take(distinct.indices)


def _array(column: pd.Series) -> pa.Array:
    return pa.table({"only": column})["only"].combine_chunks()
