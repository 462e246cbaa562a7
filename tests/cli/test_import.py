import io
import sys
from pathlib import Path

import shapely

from napari_renal import SlideObject, Study, open_slide
from napari_renal.exchange.geojson import export_geojson
from napari_renal.study import editing
from tests.segment import toys


def exported_slide(name, study):
    path = toys.write_slide(Path(f"{name}.tif"), toys.scattered(260, 200)[0])
    with open_slide(path) as slide, study.add(slide) as store:
        store.journal.apply("Draw", after=[SlideObject(shapely.box(9, 9, 60, 60), "Glomerulus")])
        export_geojson(study, store, Path("out.geojson"))
    return path


def test_an_import_sees_the_corrections_in_a_renamed_store(shell):
    study = Study("study", create=True)
    path = exported_slide("a", study)
    Path("study/slides/a.sqlite").rename("study/slides/b.sqlite")
    with study.store("b") as store:
        editing.delete(store, store.objects())
    assert shell("import", path, "out.geojson", "--study", "study").status == 0
    assert toys.stored("study") == {"b": {}}


def test_a_file_of_another_slide_is_refused_before_a_study_is_made(shell):
    exported_slide("a", Study("first", create=True))
    other = toys.write_slide(Path("b.tif"), toys.scattered(260, 200, seed=1)[0])
    outcome = shell("import", other, "out.geojson", "--study", "second")
    assert "another slide" in outcome.err and not Path("second").exists()


def test_a_name_that_redirected_output_cannot_spell_is_escaped(shell, monkeypatch):
    exported_slide("腎", Study("study", create=True))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert shell("patients", "--study", "study").status == 0
    assert written.getvalue().startswith(rb"\u814e")
