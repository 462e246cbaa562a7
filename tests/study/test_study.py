import json
import shutil
import sqlite3

import pytest
from shapely import box

from napari_renal.errors import SlideError, StudyError
from napari_renal.slides import open_slide
from napari_renal.study import SlideObject, Study


def add(study, path, **options):
    with open_slide(path, **options) as slide, study.add(slide) as store:
        return store.name


def test_a_folder_without_a_study_is_refused(tmp_path):
    with pytest.raises(StudyError, match="not a study"):
        Study(tmp_path)


def test_a_renamed_slide_keeps_its_work(study, write_slide):
    path = write_slide()
    with study.store(add(study, path)) as store:
        store.journal.apply("Draw", after=[SlideObject(box(0, 0, 9, 9), "Tubule")])
    assert add(study, path.rename(path.with_name("other.tif"))) == "slide"
    with study.store("slide") as store, study.open_slide(store) as slide:
        assert slide.path.name == "other.tif"
        assert len(store.objects()) == 1


def test_two_slides_of_one_name_stay_apart(study, write_slide):
    add(study, write_slide("a/case.tif", seed=1))
    add(study, write_slide("b/CASE.tif", seed=2))
    assert study.slide_names == ["case", "CASE (2)"]


def test_a_study_moves_with_its_slides(write_slide, tmp_path):
    path = write_slide("old/slide.tif")
    add(Study(tmp_path / "old/study", create=True), path)
    shutil.move(tmp_path / "old", tmp_path / "new")
    study = Study(tmp_path / "new/study")
    with study.store("slide") as store, study.open_slide(store) as slide:
        assert slide.path == (tmp_path / "new/slide.tif").resolve()


def test_a_replaced_or_missing_file_is_not_taken_for_the_slide(study, write_slide):
    add(study, write_slide())
    with study.store("slide") as store:
        path = write_slide(seed=9)
        with pytest.raises(SlideError, match="replaced by another image"):
            study.open_slide(store)
        path.unlink()
        with pytest.raises(SlideError, match="no longer at"):
            study.open_slide(store)


def test_an_entered_pixel_size_outlives_reopening(study, write_slide):
    path = write_slide()
    add(study, path, mpp=0.25)
    with study.store(add(study, path)) as store:
        assert store.pixel_size.x_um == 0.25
        assert store.record.file_pixel_size.x_um == 2


def test_newer_formats_are_refused(study, store):
    with sqlite3.connect(store.path) as sql:
        sql.execute("PRAGMA user_version = 99")
    with pytest.raises(StudyError, match="newer napari-renal"):
        study.store("slide")
    (study.folder / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StudyError, match="newer napari-renal"):
        Study(study.folder)


def test_a_damaged_store_gives_a_message(study, store):
    (study.folder / "slides/bad.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(StudyError, match="damaged"):
        study.store("bad")


def test_added_classes_are_kept(study):
    study.add_class(" Cast ", "#123456")
    assert Study(study.folder).color("Cast") == "#123456"
    with pytest.raises(StudyError, match="needs a name"):
        study.add_class(" ")
