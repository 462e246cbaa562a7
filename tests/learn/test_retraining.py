import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from napari_renal.cli.main import app
from napari_renal.errors import DataError, ModelError, RenalError
from napari_renal.learn import versions
from napari_renal.learn.data import lessons, rehearsal
from napari_renal.learn.data.holdout import slide_roles, split_study
from napari_renal.learn.data.labelled import reviewed_slides
from napari_renal.learn.evaluate.evaluation import predict, score
from napari_renal.learn.request import Request
from napari_renal.learn.retraining import has_unfinished, train_on_study
from napari_renal.learn.settings import PRESETS
from napari_renal.models import Model, load_model
from napari_renal.study import SlideObject, Study
from napari_renal.study.findings import LESIONS
from tests.learn import discs

RATE = 2e-3  # a tiny network needs more than the default
MARKER = "Doe-19470203"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def errors(model, **options):
    tally = score(model, [predict(model, discs.labelled(50, **options))]).total("Glomerulus")
    return tally.false_alarms + tally.misses


@pytest.fixture(scope="module")
def trained(start, tmp_path_factory):
    """A study whose reviewer left the decoys out, after an interrupted and resumed training."""
    study = Study(tmp_path_factory.mktemp(MARKER) / "study", create=True)
    for seed in range(4):
        name = f"{MARKER}-{seed}"
        discs.add_slide(study, seed, name=name, patient=name, header=MARKER, decoys=0.5)

    def interrupt(update):
        if update.loss is not None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_on_study(study, start, Request(learning_rate=RATE, steps=220), interrupt)
    assert has_unfinished(study, "discs") and not versions.versions(study, "discs")
    shutil.copytree(study.folder / "models", study.folder.parent / "interrupted")
    train_on_study(study, start, Request(learning_rate=RATE, steps=220))
    return study


@pytest.fixture
def copy(trained, tmp_path):
    return Study(shutil.copytree(trained.folder, tmp_path / "copy"))


def test_corrections_mend_errors_on_an_unseen_slide(trained, start):
    (version,) = versions.versions(trained, "discs")
    tuned = load_model("discs", trained)
    assert version.outcome.objection is None and tuned.folder == version.folder
    assert (version.outcome.training_slides, version.outcome.validation_slides) == (3, 1)
    assert errors(start, decoys=0.5) >= 6 and errors(tuned, decoys=0.5) <= 1
    assert (tuned.card.parent, tuned.card.title) == (start.digest, "Discs (version 1)")
    assert Image.open(version.folder / versions.PICTURES).width >= 600
    assert not has_unfinished(trained, "discs")


def test_no_card_record_or_checkpoint_names_a_slide(trained):
    folders = trained.folder / "models", trained.folder.parent / "interrupted"
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert {"segmenter.safetensors", "card.json", "version.json"} <= {path.name for path in files}
    assert not [path for path in files if MARKER.encode() in path.read_bytes()]


def test_a_model_trained_on_spoiled_labels_is_not_adopted(copy):
    good = load_model("discs", copy)
    for name, role in slide_roles(copy, "discs").items():
        if role == "train":
            with copy.store(name) as store:
                discs.spoil(store)
    output = run("train", "discs", "--study", copy.folder, "--steps", 60)
    assert "Worse. Not adopted" in output
    assert load_model("discs", copy).digest == good.digest and errors(good) == 0
    assert versions.find_version(copy, "discs", 2).outcome.parent == 1
    with pytest.raises(ModelError, match="is worse"):
        versions.use_version(copy, "discs", 2)


def test_validation_labels_never_reach_the_weights(study, start):
    for seed in range(2):
        discs.add_slide(study, seed)
    (aside,) = split_study(study, start.card, reviewed_slides(study)).validation
    first = train_on_study(study, start, Request(steps=3))
    with study.store(aside.name) as store:
        discs.spoil(store)
    second = train_on_study(study, start, Request(steps=3))
    assert Model.from_folder(first.folder).digest == Model.from_folder(second.folder).digest
    assert first.outcome.rows != second.outcome.rows


def test_versions_roll_back_and_are_shared_as_a_folder(copy, tmp_path):
    digest, where = load_model("discs", copy).digest, ("--study", copy.folder)
    assert "* 0" in run("versions", "Discs", *where, "--roll-back")
    with pytest.raises(ModelError, match="nothing to roll back"):
        versions.roll_back(copy, "discs")
    assert "* 1" in run("versions", "discs", *where, "--use", 1, "--share", tmp_path / "shared")
    assert load_model(tmp_path / "shared").digest == digest
    assert {p.name for p in (tmp_path / "shared").iterdir()} == {"card.json", "weights.safetensors"}
    with pytest.raises(RenalError, match="not empty"):
        versions.share(load_model("discs", copy), tmp_path / "shared")


def test_an_exported_set_trains_a_model(trained, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("training-set", "discs", "--study", trained.folder, "--out", "set")
    output = run("train", start.folder, "--data", "set/index.csv", "--steps", 3)
    assert "3 for training, 1 for validation" in output
    assert load_model("discs-tuned").card.parent == start.digest
    with pytest.raises(RenalError, match="not empty"):
        run("train", start.folder, "--data", "set/index.csv", "--out", "discs-tuned")


def test_five_lesion_classes_can_be_learned(study, start):
    for seed in range(4):
        discs.add_slide(study, seed, lesions=LESIONS)
    version = train_on_study(study, start, Request(learning_rate=RATE, steps=150))
    assert version.outcome.objection is None
    model = load_model("discs", study)
    assert model.card.lesions == LESIONS
    unseen = predict(model, discs.labelled(50, lesions=LESIONS, columns=10))
    assert {item.lesion for item in unseen.objects} == set(LESIONS)
    assert score(model, [unseen]).balanced_accuracy() >= 0.9
    again = train_on_study(study, model, Request(steps=1))
    assert Model.from_folder(again.folder).card.lesions == LESIONS
    assert [row.label for row in again.outcome.rows] == ["Glomerulus", "Lesion class"]


def test_a_preset_trains_its_own_network_from_scratch(copy, monkeypatch):
    small = discs.CARD.network.model_copy(update={"decoder_channels": (4, 4, 4)})
    monkeypatch.setitem(PRESETS, "dlrs", replace(PRESETS["dlrs"], network=small))
    output = run("train", "discs", "--study", copy.folder, "--steps", 1, "--preset", "DLRS")
    assert "Not adopted" in output
    assert Model.from_folder(versions.find_version(copy, "discs", 2).folder).card.network == small


def test_a_tuned_model_is_not_evaluated_on_patients_that_it_trained_on(copy, tmp_path):
    patient = next(name for name, role in slide_roles(copy, "discs").items() if role == "train")
    discs.add_slide(copy, 9, patient=patient)
    run("evaluate", "discs", "--study", copy.folder, "--out", tmp_path, "--device", "CPU")
    assert set(pd.read_csv(tmp_path / "scores.csv")["groups"]) == {1}
    with pytest.raises(ModelError, match="names no lesion 'sclerosed'"):
        run("evaluate", "discs", "--study", copy.folder, "--ignore-unmatched", "sclerosed")


def test_another_programs_checkpoints_are_not_replaced(start, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(RenalError, match="not empty"):
        run("train", start.folder, "--data", "index.csv", "--out", tmp_path)


def test_a_class_of_the_users_own_can_be_learned(study, start):
    study.add_class("Cast")
    for seed in range(4):
        squares = discs.add_slide(study, seed, decoys=0.5)
        with study.store(f"slide{seed}") as store:
            casts = [SlideObject(square, "Cast") for square in squares]
            store.journal.apply("Draw", after=[*casts, discs.reviewed_region(store, "Cast")])
    version = train_on_study(
        study, start, Request(learning_rate=RATE, steps=220, new_classes=("Cast",))
    )
    assert version.outcome.objection is None
    found = predict(load_model("discs", study), discs.labelled(50, decoys=0.5)).objects
    casts = [item.geometry for item in found if item.class_name == "Cast"]
    squares = discs.draw(50, decoys=0.5)[2]
    assert len(casts) == len(squares)
    assert all(any(square.contains(cast.centroid) for cast in casts) for square in squares)
    card = json.loads((version.folder / "card.json").read_text())
    assert [figure["metric"] for figure in card["figures"]] == ["Glomerulus Dice", "Cast Dice"]


def test_rehearsal_repeats_only_what_the_old_model_has_right(start):
    image = discs.labelled(1, decoys=0.5)
    (truth,) = lessons.examples(start.card, image)
    (taught,) = rehearsal.rehearsal_examples(start.card, start, image, "cpu")
    labelled = taught.allowed != 0
    assert (taught.allowed == truth.allowed)[labelled].all() and 0.5 < labelled.mean() < 0.9


def test_a_study_without_reviewed_work_is_refused(study, start):
    discs.add_slide(study, 0, reviewed=False)
    with pytest.raises(DataError, match="Nothing in this study is reviewed for Glomerulus"):
        train_on_study(study, start, Request())


@pytest.mark.parametrize("wrong", [{"minutes": 0}, {"minutes": float("nan")}, {"preset": "x"}])
def test_a_senseless_request_is_refused(wrong):
    with pytest.raises(ModelError):
        Request(**wrong)


def test_a_few_corrections_do_not_use_up_a_long_budget(study, start):
    discs.add_slide(study, 0, decoys=0.5)
    steps = []
    train_on_study(study, start, Request(minutes=600), steps.append)
    assert {step.total for step in steps if step.loss is not None} == {400}
