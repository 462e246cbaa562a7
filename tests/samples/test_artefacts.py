import numpy as np
import pytest

from napari_renal.errors import RenalError
from napari_renal.samples.artefacts import ARTEFACTS, add_artefacts


def plain(colour=(200, 140, 200)):
    return np.full((150, 210, 3), colour, np.uint8), np.ones((150, 210), bool)


@pytest.mark.parametrize("kind", ARTEFACTS)
def test_each_artefact_changes_a_copy_as_its_seed_says(kind):
    image, mask = plain()
    spoiled, kept = add_artefacts(image, mask, np.random.default_rng(1), kinds=[kind])
    again, _ = add_artefacts(image, mask, np.random.default_rng(1), kinds=[kind])
    assert np.array_equal(image, plain()[0]) and mask.all()
    assert (spoiled.dtype, kept.dtype) == (image.dtype, mask.dtype)
    assert np.array_equal(spoiled, again) and not np.array_equal(spoiled, image)


def test_tissue_leaves_the_mask_only_where_it_cannot_be_seen():
    hidden = 0
    for seed in range(30):
        (light, kept), (dark, _) = (
            add_artefacts(*plain(colour), np.random.default_rng(seed), kinds=["pen", "unscanned"])
            for colour in ((240, 240, 240), (40, 40, 40))
        )
        showing = (light.astype(int) - dark).max(axis=2)
        assert (showing[~kept] <= 31).all() and (showing[kept] >= 29).all()
        hidden += (~kept).sum()
    assert hidden > 0


def test_any_shape_takes_any_artefact():
    rng = np.random.default_rng(0)
    for _ in range(20):
        mask = np.zeros(rng.integers(1, 60, 2), np.uint8)
        image = np.full((*mask.shape, 3), 230, np.uint8)
        spoiled, kept = add_artefacts(image, mask, rng, kinds=ARTEFACTS)
        assert spoiled.shape == image.shape and not kept.any()


def test_bad_input_is_named():
    image, mask = plain()
    with pytest.raises(RenalError, match="same height and width"):
        add_artefacts(image, mask.T, np.random.default_rng(0))
    with pytest.raises(RenalError, match="no artefact 'fold'"):
        add_artefacts(image, mask, np.random.default_rng(0), kinds=["fold"])
