"""Outlines of random masks, which hold every awkward arrangement of pixels."""

import cv2
import numpy as np
import pytest
import shapely

from napari_renal.segment.strips import Strips
from napari_renal.segment.tracing import trace, trace_strips


@pytest.mark.parametrize("smooth", [True, False])
def test_an_outline_is_valid_and_holds_exactly_its_masks_pixels(smooth):
    rng = np.random.default_rng(0)
    masks = [
        (rng.random(rng.integers(1, 24, 2)) < rng.random(), *rng.integers(-500, 500, 2).tolist())
        for _ in range(300)
    ]
    outlines = trace(masks, smooth=smooth)
    assert shapely.is_valid(outlines).all()
    for (mask, left, top), outline in zip(masks, outlines, strict=True):
        framed = np.pad(mask, 1)
        y, x = np.indices(framed.shape) - 0.5
        assert (shapely.contains_xy(outline, x + left, y + top) == framed).all()
    assert trace(masks[:1], smooth=smooth)[0].wkb == outlines[0].wkb


def test_strips_give_what_their_masks_give():
    rng = np.random.default_rng(1)
    image = rng.integers(256, size=(90, 120), dtype=np.uint8)
    blobs = np.pad(cv2.blur(image, (4, 4))[1:-1, 1:-1] > 135, 1)
    count, labels = cv2.connectedComponents(blobs.view(np.uint8), connectivity=4)
    kept = rng.random(count - 1) < 0.7
    masks = [labels == index + 1 for index in np.flatnonzero(kept)]
    strips = Strips.of(labels, count - 1).only(kept)
    assert strips.size == len(masks) > 30
    assert strips.sums(image).tolist() == [image[mask].sum() for mask in masks]
    expected = trace([(mask, 7, -3) for mask in masks])
    assert shapely.equals_identical(trace_strips(strips.moved(7, -3)), expected).all()
