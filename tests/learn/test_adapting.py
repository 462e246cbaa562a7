from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from typer.testing import CliRunner

from napari_renal.cli.main import app
from napari_renal.errors import DataError, ModelError
from napari_renal.learn import versions
from napari_renal.learn.choosing import read_differences
from napari_renal.learn.data.examples import bits, deep_rims
from napari_renal.learn.data.labelled import reviewed_slides
from napari_renal.learn.data.targets import class_labels, permitted
from napari_renal.learn.evaluate.evaluation import predict, score
from napari_renal.learn.evaluate.gate import Ruling, Standing
from napari_renal.learn.fields import suggest_fields
from napari_renal.learn.quick.trial import adapt_on_study
from napari_renal.learn.request import Request
from napari_renal.learn.retraining import train_on_study
from napari_renal.models import load_model
from napari_renal.models.adapter import Adapter, features_at, log_probabilities
from napari_renal.models.model import ADAPTER, SEGMENTER
from napari_renal.progress import completed
from napari_renal.segment import RunOptions
from napari_renal.segment.adapted import load_tapper
from napari_renal.segment.grid import Grid
from napari_renal.segment.planning import plan_run
from napari_renal.slides import PixelSize, open_slide
from napari_renal.study import SlideObject, editing
from napari_renal.study.audits import Design
from tests.learn import discs


def errors(model):
    tally = score(model, [predict(model, discs.labelled(50, decoys=0.5))]).total("Glomerulus")
    return tally.false_alarms + tally.misses


def adapted(study, model):
    return completed(adapt_on_study(study, model))


def test_one_corrected_slide_mends_an_unseen_one_and_can_be_rolled_back(study, start, tmp_path):
    discs.add_slide(study, 0, decoys=0.5)
    assert "On tissue that it did not learn from, it mends" in adapted(study, start).outcome.summary
    model = load_model("discs", study)
    assert errors(start) >= 6 and errors(model) <= 1
    assert model.unadapted.digest == start.digest != model.digest
    shared = versions.share(model, tmp_path / "shared")
    assert load_model(shared).digest == model.digest
    assert versions.roll_back(study, "discs") == 0
    (shared / ADAPTER).write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        errors(load_model(shared))


def test_a_version_that_mends_nothing_is_not_used(study, start):
    discs.add_slide(study, 0)
    assert adapted(study, start).outcome.is_unsure
    assert versions.number_in_use(study, "discs") == 0


def test_rolling_back_passes_over_a_version_that_has_since_proved_worse(study, start):
    made = []
    for seed in range(2):
        discs.add_slide(study, seed, decoys=0.5)
        made.append(adapted(study, load_model("discs", study) if seed else start))
        versions.use_version(study, "discs", made[-1].number)
    versions.settle(study, made[0], Ruling(Standing.WORSE, "By eye."))
    assert made[1].outcome.rival == 1 and versions.roll_back(study, "discs") == 0


def test_scribbles_alone_teach_but_wait_for_a_choice_on_untaught_places(study, start):
    squares = discs.add_slide(study, 0, decoys=0.5, reviewed=False)
    discs.add_slide(study, 1, decoys=0.5, reviewed=False)
    rounds = [disc.geometry for disc in discs.draw(0, decoys=0.5)[1]]
    with study.store("slide0") as store:
        for shapes, is_in in ((rounds, True), (squares, False)):
            for shape in shapes:
                ring = shapely.LineString(shape.buffer(-6).exterior)
                editing.scribble(store, ring, "Glomerulus", is_in=is_in)
        assert not store.objects()
        taught = store.record.fingerprint
    version = adapted(study, start)
    assert taught not in {place.fingerprint for place in read_differences(version.folder)}
    assert version.awaits_choice and versions.number_in_use(study, "discs") == 0
    assert errors(load_model(version.folder)) <= errors(start) / 2


def test_nuclei_are_taught_the_deep_rims_that_keep_them_apart():
    card, image = load_model("nuclei").card, discs.labelled(0)
    objects = [SlideObject(item.geometry, "Nucleus") for item in image.objects]
    image = replace(image, objects=objects, complete={"Nucleus": image.complete["Glomerulus"]})
    with image.open() as slide:
        grid = Grid(slide, discs.MPP)
        allowed = permitted(card, class_labels(image, card), grid, grid.whole)
    inside = allowed != bits(card.channels, "background")
    assert ((allowed == bits(card.channels, "border")) == deep_rims(inside, 2.1)).all()


def test_audit_points_label_their_own_pixels_and_no_others(study):
    discs.add_slide(study, 0, reviewed=False)
    card = load_model("structures").card
    answers = {
        (20, 20): "Tubule",
        (60, 20): "Interstitium",
        (100, 20): "Other",
        (140, 20): "Skipped",
    }
    with study.store("slide0") as store:
        store.audits.save_design("fibrosis", Design(shapely.Polygon(), []))
        store.audits.record("fibrosis", answers)
    (image,) = reviewed_slides(study)
    with image.open() as slide:
        grid = Grid(slide, discs.MPP)
        allowed = permitted(card, class_labels(image, card), grid, grid.whole)
    tubule, background = bits(card.channels, "tubule"), bits(card.channels, "background")
    assert allowed[20, 20] == tubule | bits(card.channels, "border")
    assert allowed[20, 60] & background and not allowed[20, 60] & bits(
        card.channels, "tubule", "wall"
    )
    assert allowed[20, 100] & background and not allowed[20, 100] & tubule
    assert allowed[20, 140] == 0 and np.count_nonzero(allowed) < 30


def test_the_fit_and_the_run_read_the_same_features():
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(64, 96, 3), dtype=np.uint8)
    tapped = load_tapper(load_model("nuclei"), SEGMENTER)(image)
    rows, columns = np.array([0, 5, 63, 30]), np.array([0, 95, 17, 44])
    features = features_at(tapped, rows, columns)
    weights = rng.normal(0, 0.05, (3, features.shape[1])).astype(np.float32)
    odds = np.exp(log_probabilities(tapped.probabilities[:, rows, columns]) + weights @ features.T)
    assert Adapter(weights)(tapped)[:, rows, columns] == pytest.approx(odds / odds.sum(0), abs=1e-4)


def test_old_quick_versions_go_and_full_training_starts_from_the_network(study, start):
    with pytest.raises(DataError, match="Nothing is corrected"):
        adapted(study, start)
    for seed in range(5):
        discs.add_slide(study, seed, columns=2, rows=2)
        versions.use_version(study, "discs", adapted(study, start).number)
    assert adapted(study, start).number == 5  # with no new work
    assert [version.number for version in versions.versions(study, "discs")] == [
        2,
        3,
        4,
        5,
    ]  # 3 replaced 2
    version = train_on_study(study, load_model("discs", study), Request(steps=1))
    card = load_model(version.folder).card
    assert (version.outcome.rival, card.adapted, card.parent) == (5, False, start.digest)


def test_a_model_of_regions_adapts_too_and_keeps_to_its_species(study):
    discs.add_slide(study, 0, reviewed=False)
    with study.store("slide0") as store:
        store.journal.apply("Draw", after=[SlideObject(shapely.box(20, 20, 200, 170), "Medulla")])
    versions.use_version(study, "cortex", adapted(study, load_model("cortex")).number)
    with discs.labelled(0).open() as slide:
        for species in ("human", "mouse"):
            models, _ = plan_run(
                slide, [load_model("cortex", study)], None, RunOptions(species), study
            )
            assert models[-1].card.adapted is (species == "human")


def test_work_outside_the_reviewed_ground_does_not_crowd_it_out_of_the_test(study, start, tmp_path):
    pixels, drawn, _ = discs.draw(0, decoys=0.5, columns=24, rows=2)
    tifffile.imwrite(tmp_path / "long.tif", np.tile(pixels, (1, 17, 1)))
    with open_slide(tmp_path / "long.tif", mpp=discs.MPP) as slide, study.add(slide) as store:
        store.journal.apply("Draw", after=drawn)
        editing.mark_reviewed(store, shapely.box(0, 0, *pixels.shape[1::-1]), "Glomerulus")
        store.audits.save_design("fibrosis", Design(shapely.Polygon(), []))
        corners = [(column * discs.CELL_PX, discs.CELL_PX) for column in range(30, 400, 5)]
        store.audits.record("fibrosis", dict.fromkeys(corners, "Interstitium"))
    (row,) = adapted(study, start).outcome.rows
    assert row.objects >= len(drawn) - 4  # some lie across the edge of a band


def test_adapting_can_be_cancelled_after_the_last_test(study, start):
    discs.add_slide(study, 0, decoys=0.5)
    with closing(adapt_on_study(study, start)) as steps:
        assert any(step.stage == "Saving" for step in steps)
    assert not versions.versions(study, "discs") and versions.number_in_use(study, "discs") == 0


def test_a_slide_that_the_model_cannot_run_on_does_not_stop_it_learning(study, start):
    discs.add_slide(study, 0)
    discs.add_slide(study, 1, reviewed=False)
    with study.store("slide1") as store:
        store.update_record(pixel_size_override=PixelSize(20, 20, "user"))
    assert adapted(study, start).number == 1
    with pytest.raises(DataError, match="No tissue is left"):
        suggest_fields(study, start, "Glomerulus")


def test_a_late_choice_does_not_displace_a_version_that_it_was_never_compared_with(study, start):
    discs.add_slide(study, 0)
    first = adapted(study, start)
    discs.add_slide(study, 1, decoys=0.5)
    versions.use_version(study, "discs", adapted(study, start).number)
    settled = versions.settle(study, first, Ruling(Standing.BETTER, "By eye."))
    assert settled.outcome.standing is Standing.BETTER
    assert versions.number_in_use(study, "discs") == 2


def test_the_shell_does_not_call_the_version_in_use_not_adopted(study, start):
    discs.add_slide(study, 0)
    versions.use_version(study, "discs", adapted(study, start).number)
    for command in (["versions"], ["train", "--quick"]):
        said = CliRunner().invoke(app, [*command, "discs", "--study", str(study.folder)]).stdout
        assert "In use, untested." in said and "Not adopted" not in said and "--use" not in said
