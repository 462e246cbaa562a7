"""Synthetic slides: mosaics of plain textures, so that each tile's true kind is known."""

import cv2
import numpy as np
import tifffile

from napari_renal.slides import open_slide

RINGS, DOTS, FIBRES, BLUR, GLASS = range(5)
SIDE_PX = 144  # of a 5× tile
MPP = 224 * 2.016 / SIDE_PX


def texture(kind, rng):
    if kind == GLASS:
        return np.full((SIDE_PX, SIDE_PX, 3), 244, np.uint8)
    ink = np.zeros((SIDE_PX, SIDE_PX), np.float32)
    for x, y in rng.integers(SIDE_PX, size=({RINGS: 14, DOTS: 250}.get(kind, 40), 2)).tolist():
        if kind == RINGS:
            cv2.circle(ink, (x, y), 16, 1, 3)
        elif kind == DOTS:
            cv2.circle(ink, (x, y), 2, 1, -1)
        else:
            cv2.line(ink, (x - 40, y), (x + 40, y + 6), 1, 2)
    ink = cv2.GaussianBlur(ink, (0, 0), 12 if kind == BLUR else 0.7)[..., None]
    return ((1 - ink) * (225, 160, 200) + ink * (100, 50, 140)).astype(np.uint8)


def add_mosaic(study, folder, name, kinds, *, patient=None, seed=0, mpp=MPP):
    rng = np.random.default_rng(seed)
    image = np.vstack([np.hstack([texture(kind, rng) for kind in row]) for row in kinds])
    path = folder / f"{name}.tif"
    tifffile.imwrite(path, image, photometric="rgb", description="HEADER-MARKER")
    with open_slide(path, mpp=mpp) as slide, study.add(slide) as store:
        store.update_record(patient=patient)
    return path


def mixture(fibres, rng):
    """Five rows of six: 24 tiles of tissue with that many of fibres, 4 of blur, 2 of glass."""
    tissue = [FIBRES] * fibres + rng.choice([RINGS, DOTS], 24 - fibres).tolist()
    return rng.permutation([*tissue, *[BLUR] * 4, GLASS, GLASS]).reshape(5, 6)


def true_kinds(kinds, places):
    return kinds[places[:, 1], places[:, 0]]
