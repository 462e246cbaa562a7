"""What people's findings, kinds of class and species teach, and what a tuned model gives back."""

from dataclasses import replace

import pandas as pd
import pytest
import shapely

from napari_renal.errors import DataError
from napari_renal.learn.data import lessons
from napari_renal.learn.data.examples import bits
from napari_renal.learn.data.holdout import reviewed_for
from napari_renal.learn.data.index import read_index
from napari_renal.learn.data.index_findings import as_single_classes
from napari_renal.learn.evaluate.evaluation import Prediction, score
from napari_renal.learn.fields import suggest_fields, waiting_suggestions
from napari_renal.learn.index_export import export_index
from napari_renal.learn.request import Request
from napari_renal.learn.retraining import train_on_study
from napari_renal.learn.train.lesions import why_not_learned, with_lesions
from napari_renal.measure import measure_slide
from napari_renal.models import Model, load_model
from napari_renal.models.card import Classifier
from napari_renal.segment import run_models
from napari_renal.segment.lesion_labels import possible_labels, told_by
from napari_renal.study import Finding, SlideObject, Study, Verdict, Voice, editing, judging
from tests.learn import discs

NONE, GLOBAL, CRESCENT, OWN = LABELS = ("No lesion", "Global sclerosis", "Crescent", "Nodules")
SPEC = Classifier(class_name="Glomerulus", lesions=LABELS[:3], size_px=32)
CARD = discs.CARD.changed(classifier=SPEC)
SHIPPED_LIKE = CARD.changed(classifier=SPEC.model_copy(update={"lesions": LABELS[:2]}))
YES, NO = Verdict.PRESENT, Verdict.ABSENT


def add_unjudged(study, seed=0, **options):
    discs.add_slide(study, seed, **options)
    with study.store(f"slide{seed}") as store:
        before = store.objects()
        store.journal.apply("Clear", before=before, after=[replace(o, findings=()) for o in before])
        return store.objects()


@pytest.mark.parametrize(
    ("verdicts", "possible"),
    [
        ({}, LABELS),
        ({GLOBAL: NO}, (NONE, CRESCENT, OWN)),
        ({GLOBAL: NO, CRESCENT: Verdict.UNJUDGEABLE, OWN: NO}, (NONE, CRESCENT)),
        ({GLOBAL: NO, CRESCENT: NO, OWN: NO, "Ischemic": YES}, (NONE,)),
        ({CRESCENT: YES, OWN: YES}, (CRESCENT,)),
        ({OWN: YES}, (CRESCENT, OWN)),
    ],
)
def test_an_unjudged_finding_rules_out_no_label(verdicts, possible):
    findings = [Finding(*pair) for pair in verdicts.items()]
    item = SlideObject(shapely.box(0, 0, 9, 9), "Glomerulus", findings=findings)
    assert tuple(possible_labels(item, LABELS)) == possible


def test_a_label_says_nothing_of_a_finding_that_it_outranks():
    assert told_by(GLOBAL, LABELS) == [GLOBAL, CRESCENT]
    assert told_by(OWN, LABELS) == told_by(NONE, LABELS) == [GLOBAL, CRESCENT, OWN]


def test_only_peoples_standing_verdicts_teach(study):
    entered, disputed, models, agreed = add_unjudged(study, columns=4, rows=1)
    with study.store("slide0") as store:
        judging.accept(store, [entered])
        called = models.with_findings([Finding(CRESCENT, YES, Voice.MODEL, "discs", 0.9)])
        store.journal.apply("Run", before=[models], after=[called])
    for reader, verdict in (("Reader A", YES), ("Reader B", NO)):
        with Study(study.folder, reader=reader).store("slide0") as store:
            for item, said in ((disputed, verdict), (agreed, YES)):
                now = list(store.get([item.id]).values())
                judging.set_finding(store, now, CRESCENT, said, blind=True)
    (image,), _ = reviewed_for(study, CARD)
    taught = {item.id: lessons.lesion_bits(SPEC, item) for item in image.objects}
    assert taught[entered.id] == bits(SPEC.labels, NONE, CRESCENT)
    assert taught[disputed.id] == taught[models.id] == bits(SPEC.labels, *SPEC.lesions)
    assert taught[agreed.id] == bits(SPEC.labels, CRESCENT)


def test_a_finding_that_nobody_ruled_out_is_not_learned(study):
    items = add_unjudged(study)
    with study.store("slide0") as store:
        judging.set_finding(store, items[:10], "Cellular crescent")
        judging.accept(store, items[10:])
        images, _ = reviewed_for(study, SHIPPED_LIKE)
        assert with_lesions(SHIPPED_LIKE, images) == SHIPPED_LIKE
        (reason,) = why_not_learned(SHIPPED_LIKE, images)
        assert "Crescent was not learned: it is marked absent on 0" in reason
        study.set_scored("Glomerulus", [GLOBAL, CRESCENT])
        judging.accept(store, store.objects())
    assert with_lesions(SHIPPED_LIKE, reviewed_for(study, CARD)[0]).lesions == LABELS[:3]


def test_a_set_of_single_classes_teaches_a_lesion_of_its_own():
    image = discs.labelled(0)
    objects = [replace(o, lesion=OWN) for o in image.objects[:10]] + image.objects[10:]
    images = as_single_classes([replace(image, objects=objects)])
    assert with_lesions(SHIPPED_LIKE, images).lesions == (NONE, GLOBAL, OWN)


def test_a_call_that_the_verdicts_leave_open_is_no_error(tmp_path):
    image = discs.labelled(0, columns=3, rows=1)
    truth = [replace(o, findings=(Finding(GLOBAL, NO),)) for o in image.objects]
    found = [replace(o, lesion=name) for o, name in zip(truth, SPEC.lesions, strict=True)]
    result = score(Model(tmp_path, CARD), [Prediction(replace(image, objects=truth), found, 4)])
    assert [right for *_, right in result.namings] == [True, False, True]
    assert result.total(f"Glomerulus: {CRESCENT}").false_alarms == 0
    assert result.total(f"Glomerulus: {GLOBAL}").false_alarms == 1


def test_an_exported_set_keeps_unjudged_findings_unjudged(study, tmp_path):
    study.add_class(f"Glomerulus: {OWN}")
    items = add_unjudged(study, columns=3, rows=1)
    with study.store("slide0") as store:
        judging.accept(store, items[:1])
        judging.set_finding(store, items[1:2], CRESCENT)
        originals = store.objects()
    list(export_index(study, CARD, tmp_path / "set"))
    assert NONE not in pd.read_csv(tmp_path / "set/index.csv")["lesions"].item()
    (image,) = read_index(tmp_path / "set/index.csv", CARD)

    def verdicts(objects):
        ordered = sorted(objects, key=lambda item: item.geometry.centroid.x)
        return [{f.name: f.verdict for f in item.findings} for item in ordered]

    assert verdicts(image.objects) == verdicts(originals)
    assert {GLOBAL: NO} in verdicts(originals) and {} in verdicts(originals)


def test_a_kind_teaches_as_its_class(study):
    discs.add_slide(study, 0, rows=1)
    (plain,) = lessons.examples(discs.CARD, reviewed_for(study, discs.CARD)[0][0])
    study.add_class("Juxtamedullary glomerulus", parent="Glomerulus")
    with study.store("slide0") as store:
        editing.set_class(store, store.objects()[:3], "Juxtamedullary glomerulus")
    (mixed,) = lessons.examples(discs.CARD, reviewed_for(study, discs.CARD)[0][0])
    assert (mixed.allowed == plain.allowed).all()


def test_species_are_never_pooled(study, start, tmp_path):
    for seed in range(4):
        discs.add_slide(study, seed, rows=1, reviewed=seed < 3)
    for name in ("slide2", "slide3"):
        with study.store(name) as store:
            store.update_record(species="mouse")
    images, chosen = reviewed_for(study, discs.CARD)
    assert [image.name for image in images] == ["slide0", "slide1"]
    assert chosen.notes == ["Only human slides are used. Left out: 1 of mouse."]
    list(export_index(study, discs.CARD, tmp_path / "set", species="mouse"))
    assert pd.read_csv(tmp_path / "set/index.csv")["species"].tolist() == ["mouse"]
    assert not read_index(tmp_path / "set/index.csv", discs.CARD, species="human")
    suggest_fields(study, start, "Glomerulus", species="mouse")
    assert {item.slide for item in waiting_suggestions(study, "Glomerulus")} == {"slide3"}
    with pytest.raises(DataError, match="Choose human or mouse"):
        reviewed_for(study, discs.CARD, "rat")


def test_retraining_with_crescents_and_rerunning_gives_crescent_percent(study, start):
    for seed in range(3):
        discs.add_slide(study, seed, lesions=(NONE, CRESCENT))
    discs.add_slide(study, 9, lesions=(NONE, NONE, NONE, CRESCENT), reviewed=False)

    def rerun(model):
        with study.store("slide9") as store, study.open_slide(store) as slide:
            list(run_models(slide, store, [model], study=study))
            for fault in ("pixel-size", "unfamiliar", "species"):  # discs are no kidney
                store.checks.overrule(fault, "Reader A")
            return measure_slide(study, store), store.objects(classes="Glomerulus")

    before, _ = rerun(start)
    assert before.figures["crescent_percent"].value is None
    version = train_on_study(study, start, Request(learning_rate=2e-3, steps=90))
    assert version.outcome.objection is None
    tuned = load_model("discs", study)
    after, found = rerun(tuned)
    assert {item.finding(CRESCENT).voice for item in found} == {Voice.MODEL}
    assert after.figures["crescent_percent"].value == pytest.approx(25, abs=5)
    listed = str(after.provenance)
    assert tuned.digest[:12] in listed and start.digest[:12] not in listed
