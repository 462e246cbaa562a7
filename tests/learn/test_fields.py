import json

import pytest
import shapely
from typer.testing import CliRunner

from napari_renal.cli.main import app
from napari_renal.errors import DataError, ModelError
from napari_renal.learn.data.holdout import split_study
from napari_renal.learn.data.labelled import reviewed_slides
from napari_renal.learn.evaluate.differences import differences, find_differences
from napari_renal.learn.evaluate.evaluation import Prediction
from napari_renal.learn.fields import candidate_fields, suggest_fields, waiting_suggestions
from napari_renal.models import load_model
from napari_renal.progress import completed
from napari_renal.study import SlideObject, editing
from tests.learn import discs

GLOMERULUS = "Glomerulus"


def test_each_slide_gives_a_field_which_waits_until_it_is_reviewed(study, start):
    discs.add_slide(study, 0, reviewed=False, columns=60, rows=2)
    discs.add_slide(study, 1, reviewed=False)
    assert len(candidate_fields(study, start, GLOMERULUS, ["slide0"])) > 3
    first, second = suggest_fields(study, start, GLOMERULUS, count=2)
    assert {first.slide, second.slide} == {"slide0", "slide1"}
    with study.store(first.slide) as store:
        editing.mark_reviewed(store, shapely.box(*first.region.bounds), GLOMERULUS)
    assert [field.slide for field in waiting_suggestions(study, GLOMERULUS)] == [second.slide]


def test_each_draw_is_new_so_that_every_slide_has_its_turn(study, start):
    for seed in range(2):
        discs.add_slide(study, seed, reviewed=False)
    drawn = {suggest_fields(study, start, GLOMERULUS, count=1)[0].slide for _ in range(30)}
    assert drawn == {"slide0", "slide1"}


def test_validation_slides_are_not_suggested(study, start):
    for seed in range(2):
        discs.add_slide(study, seed)
    split = split_study(study, start.card, reviewed_slides(study))
    with pytest.raises(DataError, match="No tissue is left"):
        suggest_fields(study, start, GLOMERULUS)
    for store in study.stores():
        editing.unmark_reviewed(store, shapely.box(0, 0, 99, 99), GLOMERULUS)
    assert [f.slide for f in candidate_fields(study, start, GLOMERULUS)] == [split.training[0].name]


def test_a_slide_whose_file_is_away_is_passed_over(study, start):
    for seed in range(2):
        discs.add_slide(study, seed, reviewed=False)
    (study.folder.parent / "slide0.tif").unlink()
    suggest_fields(study, start, GLOMERULUS)
    assert [item.slide for item in waiting_suggestions(study, GLOMERULUS)] == ["slide1"]
    with pytest.raises(ModelError, match="does not find Tubule"):
        suggest_fields(study, start, "Tubule")


def test_the_command_writes_the_regions_to_qupath(study, start, tmp_path):
    discs.add_slide(study, 0)
    discs.add_slide(study, 1, reviewed=False)
    arguments = [start.folder, "--study", study.folder, "--count", 1, "--qupath", tmp_path / "qp"]
    result = CliRunner().invoke(app, ["what-next", *map(str, arguments)], catch_exceptions=False)
    assert result.stdout.splitlines()[1] == "slide1\t0,0,240,192"
    project = json.loads((tmp_path / "qp/project.qpproj").read_text())
    assert [image["imageName"] for image in project["images"]] == ["slide1"]


def test_slides_whose_tissue_is_known_come_before_those_that_may_be_all_glass(study, start):
    discs.add_slide(study, 0, reviewed=False, columns=60, rows=2)
    discs.add_slide(study, 1, reviewed=False)
    with study.store("slide1") as store:
        store.journal.apply("Draw", after=[SlideObject(shapely.box(0, 0, 240, 192), "Tissue")])
    assert {field.slide for field in suggest_fields(study, start, GLOMERULUS)} == {"slide1"}
    looked_at = []

    def predict(model, image):
        looked_at.append(image.name)
        return Prediction(image, [], 1)

    completed(find_differences(study, start, start, study.slide_names, predict))
    assert looked_at[0] == "slide1" and "slide0" in looked_at


def test_ground_reviewed_for_a_lesser_class_is_not_shown_side_by_side(study):
    discs.add_slide(study, 0, reviewed=False)
    old, new = load_model("structures"), load_model("structures")
    with study.store("slide0") as store:
        for top in (0, 50):
            editing.mark_reviewed(store, shapely.box(0, top, 20, top + 20), "Tubule")
        editing.mark_reviewed(store, shapely.box(50, 0, 120, 90), "Artery")
    arteries = [SlideObject(shapely.Point(x, 50).buffer(9), "Artery") for x in (80, 180)]

    def predict(model, image):
        return Prediction(image, arteries if model is old else [], 1)

    found = completed(find_differences(study, old, new, ["slide0"], predict))
    assert {round(place.old.outline.centroid.x) for place in found} == {180}


def test_a_difference_too_thin_to_see_is_not_shown():
    card, area = load_model("tissue").card, shapely.box(0, 0, 1000, 1000)
    old, grown, bulging = (
        [SlideObject(shape, "Tissue")]
        for shape in (
            shapely.box(100, 100, 900, 900),
            shapely.box(98, 98, 902, 902),
            shapely.box(100, 100, 900, 900) | shapely.box(400, 900, 500, 980),
        )
    )
    assert [len(list(differences(card, old, new, area))) for new in (grown, bulging)] == [0, 1]
