"""Faults that users have reported of other slide tools, and that span several packages."""

import json
import locale
import logging
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile

from napari_renal import RenalError, SlideObject, Study, analyze, export_study, measure_study
from napari_renal.files import cache_folder
from napari_renal.samples import SyntheticKidney
from tests.measure.builders import add_slide
from tests.segment import toys


def write_svs(path, pixels, fields):
    header = f"Aperio Image Library\n{fields}"
    options = {"tile": (64, 64), "compression": "zlib", "metadata": None}
    tifffile.imwrite(path, pixels, description=header, **options)
    return path


@pytest.fixture
def french(tmp_path, monkeypatch):
    """Qt gives the whole process the user's locale, C libraries included."""
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-i", "fr_FR", "-f", "ISO-8859-1", tmp_path / "fr_FR"])
        monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "fr_FR")
    except locale.Error:
        pytest.skip("there is no French locale")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


def test_exports_have_decimal_points_in_a_french_locale(french, tmp_path):
    assert locale.str(0.5) == "0,5"
    study = Study(tmp_path / "study", create=True)
    add_slide(study, objects=[SlideObject(shapely.box(10.25, 10, 13, 12), "Tubule")], mpp=0.5)
    (outlines,) = export_study(study, "geojson", tmp_path)
    (feature,) = json.loads(outlines.read_bytes())["features"]
    assert [10.25, 10] in feature["geometry"]["coordinates"][0]
    export_study(study, "csv", tmp_path)
    assert pd.read_csv(tmp_path / "objects.csv")["area_um2"].item() == 1.375


def test_tiles_that_were_never_scanned_add_no_tissue(tmp_path):
    pixels = SyntheticKidney(2400, 1000, seed=1, mpp=4, cores=1).render()
    pixels = np.pad(pixels, ((0, 262), (0, 0), (0, 0)), "edge")
    write_svs(tmp_path / "whole.svs", pixels, "|MPP = 4")
    with tifffile.TiffFile(write_svs(tmp_path / "sparse.svs", pixels, "|MPP = 4"), mode="r+") as f:
        counts = f.pages.first.tags["TileByteCounts"]
        counts.overwrite((*counts.value[:50], *[0] * 30))
    analyze([tmp_path / "whole.svs", tmp_path / "sparse.svs"], tmp_path / "s", models=["tissue"])
    sparse, whole = measure_study(Study(tmp_path / "s")).slides["tissue_area_mm2"]
    assert whole > 0.5 and sparse == pytest.approx(whole, rel=0.01)


def test_header_text_reaches_no_log_message_study_or_cache(tmp_path, caplog, capfd):
    model, marker = toys.spots().folder, "Doe-1950"
    fields = f"|MPP = 1|Title = {marker}|User = {marker}"
    good = write_svs(tmp_path / "good.svs", toys.scattered()[0], fields)
    (tmp_path / "bad.svs").write_bytes(good.read_bytes()[:2000])
    caplog.set_level(logging.DEBUG)
    with pytest.raises(RenalError) as failure:
        analyze([good, tmp_path / "bad.svs"], tmp_path / "study", models=model)
    assert (
        marker not in f"{failure.value} {failure.value.results} {caplog.text} {capfd.readouterr()}"
    )
    for folder in (tmp_path / "study", cache_folder()):
        for path in folder.rglob("*"):
            assert path.is_dir() or marker.encode() not in path.read_bytes(), path
