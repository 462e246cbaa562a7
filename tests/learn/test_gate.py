from dataclasses import replace

import pytest
import shapely
from scipy import stats

from napari_renal.errors import ModelError
from napari_renal.learn import versions
from napari_renal.learn.choosing import Choosing
from napari_renal.learn.evaluate.comparison import Row
from napari_renal.learn.evaluate.evaluation import Prediction
from napari_renal.learn.evaluate.gate import (
    Standing,
    chance_better,
    forgotten,
    rule,
    rule_on_choices,
    rule_with_nothing_to_show,
)
from napari_renal.learn.evaluate.paired import Changes, outline_changes
from napari_renal.learn.request import Request
from napari_renal.learn.retraining import train_on_study
from napari_renal.study import Study
from tests.learn import discs

BETTER, WORSE, UNSURE = Standing


def row(mended, broken, label="Tubule", objects=100, dice=(0.7, 0.7)):
    return Row(label, objects, 30, 30 - mended + broken, "Dice", *dice, mended, broken)


@pytest.mark.parametrize(
    ("rows", "standing"),
    [
        ([], UNSURE),
        ([row(0, 0)], UNSURE),
        ([row(0, 1, objects=6)], UNSURE),
        ([row(3, 0, objects=6)], UNSURE),
        ([row(12, 9)], UNSURE),
        ([row(18, 4)], BETTER),
        ([row(4, 18)], WORSE),
        ([row(18, 0), row(0, 1, "Artery", 5)], BETTER),
        ([row(85, 0), row(0, 4, "Artery", 5)], WORSE),
        ([row(50, 0, dice=(0, 0))], WORSE),
    ],
)
def test_the_gate_allows_for_chance(rows, standing):
    assert rule(rows).standing is standing


def test_the_chance_is_that_of_a_sign_test():
    assert chance_better(Changes(9, 4)) == pytest.approx(stats.binom.cdf(9, 14, 0.5))


def test_a_new_class_must_be_shown_to_be_learned():
    assert rule([row(0, 0), row(16, 0, "Cast", 20, (0, 0.8))], ["Cast"]).standing is BETTER
    assert "not learned Cast" in rule([row(9, 0), row(0, 0, "Cast", 20, (0, 0))], ["Cast"]).reason
    assert rule([row(9, 0)], ["Cast"])[::2] == (UNSURE, Changes())


def test_mending_one_class_does_not_excuse_forgetting_another():
    assert "forgotten Artery" in forgotten([row(0, 3, "Artery", 4, (0.9, 0.4))])
    assert forgotten([row(0, 1, "Artery", 4, (0.9, 0.85))]) is None


def test_the_old_models_own_outlines_are_not_held_against_the_new():
    image = discs.labelled(0)

    def changes(old_growth, new_growth, lost=0):
        old, new = (
            [replace(o, geometry=o.geometry.buffer(growth)) for o in image.objects]
            for growth in (old_growth, new_growth)
        )
        pair = Prediction(image, old, 1), Prediction(image, new[lost:], 1)
        return outline_changes(*pair, "Glomerulus")

    assert changes(0, 6) == (0, 0)
    assert changes(0, 0, lost=2) == (0, 2)
    assert changes(0.5, 6) == (0, 20)  # here a person drew the truth
    assert changes(6, 0.5) == (20, 0)


@pytest.fixture(scope="module")
def unsure(start, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("few") / "study", create=True)
    for seed in range(2):
        discs.add_slide(study, seed, decoys=0.5)
    squares = discs.add_slide(study, 2, decoys=0.5, reviewed=False)
    version = train_on_study(study, start, Request(learning_rate=2e-3, steps=220))
    return study, version, shapely.union_all(squares)


def test_few_labels_all_go_into_training_and_a_few_keys_decide(unsure):
    study, version, decoys = unsure
    outcome = version.outcome
    assert (outcome.training_slides, outcome.validation_slides, outcome.standing) == (2, 0, UNSURE)
    assert version.awaits_choice and versions.number_in_use(study, "discs") == 0

    def choose(*, rightly):
        choosing = Choosing(study, version)
        while not choosing.is_over:
            assert choosing.slide == "slide2"
            left_is_right = not choosing.sides[0].outline.intersects(decoys)
            choosing.choose(0 if left_is_right == rightly else 1)
        return choosing

    careless, careful = choose(rightly=False), choose(rightly=True)
    assert len(careful.choices) == 6
    assert careful.finish().outcome.standing is BETTER
    assert versions.number_in_use(study, "discs") == 1
    assert careless.finish().outcome.standing is WORSE
    with pytest.raises(ModelError, match="is worse"):
        versions.use_version(study, "discs", 1)


@pytest.mark.parametrize(
    ("changes", "standing"),
    [((0, 0), None), ((1, 0), None), ((2, 0), BETTER), ((5, 2), BETTER), ((0, 2), WORSE)],
)
def test_with_nothing_to_show_less_evidence_is_enough(changes, standing):
    ruling = rule_with_nothing_to_show(Changes(*changes))
    assert (ruling and ruling.standing) is standing


def test_a_verdict_that_the_test_carried_says_so():
    ruling = rule_on_choices(Changes(8, 2), Changes(1, 3), is_complete=True)
    assert ruling.standing is BETTER and "mends 8 errors and makes 2 new" in ruling.reason
    assert "mends" not in rule_on_choices(Changes(), Changes(6, 0), is_complete=False).reason
