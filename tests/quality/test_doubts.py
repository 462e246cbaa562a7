"""What stored checks do to the figures."""

import pytest
import shapely

from napari_renal.measure import measure_study
from napari_renal.study import SlideObject, Study, editing, judging
from napari_renal.study.checks import Patch
from tests.measure.builders import add_slide, disc, measured, predicted, record_run, vouch
from tests.measure.test_audit import answer

FIBROSIS = "interstitial_fibrosis_percent"
SOUND = {"blur_um": 1, "doublings": 0, "unfamiliar": -4, "mouse": -3, "fold": -5, "ink": -5}


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "study", create=True)


def checked(study, columns=10, mpp=1.0, name="a", **scores):
    """Ten by ten patches. The left three columns lack tubules; the left `columns` score so."""
    side = 128 / mpp
    objects = [SlideObject(shapely.box(0, 0, 10 * side, 10 * side), "Tissue")]
    for n in range(3, 10):
        objects += [predicted(shapely.box(n * side, side, (n + 0.75) * side, 10 * side), "Tubule")]
        objects += [predicted(disc((n + 0.5) * side, side / 2, 0.45 * side), "Glomerulus")]
    add_slide(study, name, objects, mpp=mpp)
    record_run(study, name, "Glomerulus", "Tubule", "Artery", species="human")
    patches = [
        Patch(x, y, side, side, **SOUND | (scores if x < columns else {}))
        for x in range(10)
        for y in range(10)
    ]
    with study.store(name) as store:
        store.checks.save("by hand", patches)
    return measured(study, name)


def test_a_sound_slide_has_no_doubts(study):
    result = checked(study)
    assert (result.provenance["quality"], result["glomerulus_count"]) == (None, 7)


@pytest.mark.parametrize("scores", [{"blur_um": 4}, {"fold": 5}, {"ink": 5}, {"unfamiliar": 5}])
def test_a_local_fault_leaves_the_denominators(study, scores):
    whole = checked(study, name="b")[FIBROSIS]
    result = checked(study, 3, **scores)
    assert result.provenance["quality"].startswith("30 % of the tissue")
    assert whole > 45 and result[FIBROSIS] == pytest.approx(100 * (1 - 6.75 / 9.364), abs=0.1)
    assert result["glomeruli_per_mm2_cortex"] == pytest.approx(7 / (0.7 * 1.28**2))
    # Blur, a fold or ink may hide glomeruli. Muscle holds none.
    assert result["glomerulus_count"] == (7 if "unfamiliar" in scores else None)


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ({"blur_um": 4}, "out of focus; scan the slide again"),
        ({"doublings": 1}, "too large for a pixel size of 1 µm, and suggest about 0.5; correct"),
        ({"unfamiliar": 3}, "unlike the kidney that the models know; exclude"),
        ({"unfamiliar": -1.2}, "unlike the kidney that the models know; exclude"),
        ({"mpp": 3.6}, "too coarse for any structure; check the pixel size"),
    ],
)
def test_a_fault_of_the_whole_slide_empties_its_figures_until_a_person_backs_them(
    study, scores, words
):
    result = checked(study, **scores)
    for name in ("glomerulus_count", "tubule_count", "adequacy_banff", FIBROSIS):
        assert words in result.figures[name].reason
    assert (result.objects["class"] == "Glomerulus").sum() == 7
    assert words.partition(";")[0] in measure_study(study).slides["quality"].item()
    with study.store("a") as store:
        judging.accept(store, store.objects(classes=["Glomerulus"]))
    assert measured(study)["glomerulus_count"] is None  # some may still be missing
    vouch(study, "a", "Glomerulus")
    answer(study, 40, lambda x, y: "Tubule")
    result = measured(study)
    assert (result["glomerulus_count"], result[FIBROSIS], result["tubule_count"]) == (7, 0, None)
    assert (result["glomerulus_area_um2_mean"] is None) == ("doublings" in scores)


def test_another_organ_gets_no_kidney_figure(study):
    given = {name for name, f in checked(study, unfamiliar=3).figures.items() if not f.reason}
    assert given <= {"tissue_area_mm2", "section_count", "reviewed_percent", "unclassified_count"}


def test_excluding_the_blurred_tissue_or_overruling_a_check_brings_the_figures_back(study):
    checked(study, 3, blur_um=4)
    with study.store("a") as store:
        editing.exclude_area(store, shapely.box(0, 0, 384, 1280))
    assert (measured(study)["glomerulus_count"], measured(study).provenance["quality"]) == (7, None)
    checked(study, name="b", doublings=1)
    with study.store("b") as store:
        store.checks.overrule("pixel-size", "A")
    result = measured(study, "b")
    assert result["glomerulus_count"] == 7 and "(overruled)" in result.provenance["quality"]


def test_peoples_outlines_are_never_doubted(study):
    add_slide(study, objects=[SlideObject(disc(100, 100, 20), "Glomerulus")], mpp=8)
    assert (measured(study)["glomerulus_count"], measured(study).provenance["quality"]) == (1, None)
