"""The stored study and model of format 1 must open in every later version."""

import shutil
from pathlib import Path

import pytest
from shapely import box

from napari_renal import Region, Study, analyze, export_study, load_model, measure_study
from napari_renal.segment.compiler import compile_model
from tests.segment import toys

SQUARES = [box(x, 20, x + 40, 60) for x in (20, 80, 140, 200)]


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "copy"))


@pytest.fixture(scope="module")
def model():
    loaded = load_model(Path(__file__).parents[1] / "fixtures/format-1/model")
    compile_model(loaded)
    return loaded


def test_the_study_holds_what_was_stored(folder):
    study = Study(folder / "study")
    assert (study.slide_names, study.species, study.classes["Cast"]) == (
        ["slide"],
        "mouse",
        "#112233",
    )
    with study.store("slide") as store:
        objects = sorted(store.objects(), key=lambda item: item.geometry.centroid.x)
        assert [
            (o.label, o.origin, o.review, o.name, round(o.geometry.area, -2)) for o in objects
        ] == [
            ("Tubule", "model", "accepted", None, 1600),
            ("Glomerulus: Crescent", "model", "edited", None, 1600),
            ("Glomerulus: Global sclerosis", "model", "accepted", None, 1600),
            ("Artery", "import", "accepted", "artère", 600),
            ("Glomerulus: Global sclerosis", "model", "unreviewed", None, 1600),
            ("Cast", "person", "edited", None, 1500),
        ]
        assert (store.pixel_size.x_um, store.record.patient) == (1, "synthetic-1")
        assert store.reviewed_regions("Tubule")[0].geometry.equals(box(0, 70, 120, 120))
        assert store.assessed("Glomerulus").area == 300 * 120
        assert store.objects(Region(255, 75, 2, 2), classes=["Cast"], limit=5) == objects[-1:]
        with study.open_slide(store) as slide:
            assert (slide.width, slide.height) == (300, 120)


def test_its_history_can_be_walked(folder):
    with Study(folder / "study").store("slide") as store:
        assert store.journal.redo().after[0].class_name == "Cortex"
        assert len(list(iter(store.journal.undo, None))) == 7
        assert all(item.is_prediction for item in store.objects())
        toys.assert_found(store.objects(classes=["Glomerulus"]), SQUARES)


def test_it_is_measured_and_exported(folder):
    study = Study(folder / "study")
    assert measure_study(study).slides["glomerulus_count"].item() == 3
    assert export_study(study, "geojson", folder)[0].stat().st_size > 1000


def test_the_model_predicts_as_it_did(folder, model):
    analyze(folder / "slide.tif", folder / "new", models=model.folder, mpp=1)
    found = [
        o for o in toys.stored(folder / "new")["slide"].values() if o.lesion == "Global sclerosis"
    ]
    toys.assert_found(found, SQUARES, 0.97)


def test_the_study_knows_the_model_and_a_new_run_keeps_its_corrections(folder, model):
    study = Study(folder / "study")
    with study.store("slide") as store:
        assert store.runs.all()[0].model_hash == model.digest
        theirs = toys.by_id(store.vouched_objects())
        analyze(folder / "slide.tif", study, models=model.folder, tta=True)
        assert toys.by_id(store.vouched_objects()) == theirs
        assert len(store.objects()) == 6
