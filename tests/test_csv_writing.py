"""CSV as pandas would write it, with formulas kept as text."""

import codecs

import numpy as np
import pandas as pd
import pytest

from napari_renal.tables import csv_writing
from napari_renal.tables.csv_writing import csv_writer, write_csv


def test_every_kind_of_column_is_written_as_pandas_writes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_writing, "_ROWS_AT_A_TIME", 3)
    table = pd.DataFrame(
        {
            "µm, squared": [1.0, -2.12345678, np.nan, np.inf],
            "single": np.array([0.1, 3, 0, 250.5], np.float32),
            "count": [1, -2, 3, 10**12],
            "some": pd.array([1, None, 3, 4], "Int64"),
            "share": pd.array([0.5, None, 2, 4], "Float64"),
            "flag": [True, False, True, True],
            "maybe": pd.array([True, None, False, True], "boolean"),
            "text": ['a "b"', "Müller, A", "two\nlines", None],
            "kind": pd.Categorical(["x", None, "", "x"]),
            "mixed": [1, "a", 2.5, None],
            "nothing": [None] * 4,
        }
    )
    with csv_writer(tmp_path / "t.csv") as append:
        for part in (table[:0], table, table):
            append(part)
    expected = pd.concat([table, table]).round(6).to_csv(index=False, lineterminator="\r\n")
    assert (tmp_path / "t.csv").read_bytes() == codecs.BOM_UTF8 + expected.encode()


def test_formulas_stay_text_and_numbers_keep_their_values(tmp_path):
    numbers = [1e-6, -1e10, 123456789012.5, 1e300]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"a": ["=1,2", " -x", "\tb", "c=d"], "b": numbers}))
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["a"].tolist() == ["'=1,2", "' -x", "'\tb", "c=d"]
    assert table["b"].tolist() == pytest.approx(numbers, rel=1e-15)
    write_csv(tmp_path / "one.csv", pd.DataFrame({"a": ["x", None, "y"]}))
    assert len(pd.read_csv(tmp_path / "one.csv")) == 3
