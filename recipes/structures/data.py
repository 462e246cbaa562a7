"""The structure sets as partial labels: each says only what its labellers looked at."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.segmentation import expand_labels, find_boundaries, watershed

from napari_renal.learn.data.examples import (
    Example,
    bits,
    centres,
    grown,
    resize_image,
    resize_labels,
    rims,
)
from napari_renal.models.card import BORDER
from napari_renal.samples import SyntheticKidney
from napari_renal.study import classes
from recipes.public import NOT_LABELLED, Item, index_rows

HUMAN_MPP, MOUSE_MPP = 1.25, 0.75
RIM_PX = 2
CHANNELS = ("background", "tubule", BORDER, "capsule", "tuft", "wall", "lumen", "vein")
BACKGROUND, CORE, RIM, CAPSULE, TUFT, WALL, LUMEN, VEIN = (bits(CHANNELS, c) for c in CHANNELS)
TUBULE, GLOMERULUS, ARTERY = CORE | RIM, CAPSULE | TUFT, WALL | LUMEN
ANYTHING = bits(CHANNELS, *CHANNELS)
MODEL_LABELS = Path(__file__).with_name("model_labels.json")


def _filled(shape: tuple[int, ...], label: int) -> np.ndarray:
    return np.full(shape[:2], label, np.uint32)


def _example(image: np.ndarray, allowed: np.ndarray, focus: np.ndarray) -> Example:
    allowed[allowed == ANYTHING] = 0
    return Example(image, allowed, centres(focus))


def paint_tubules(allowed: np.ndarray, instances: np.ndarray) -> None:
    allowed[instances > 0] = CORE
    allowed[rims(instances, RIM_PX)] = RIM


def _blank(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image.min(axis=2), (0, 0), 1) > 205


def neptune(item: Item) -> Example:
    image, mask = item.at(HUMAN_MPP)
    inside, kind = mask == 1, item.row["labelled_class"]
    if kind.endswith("tubule"):
        # The other kind of tubule is unlabelled, but it cannot begin without a rim of its own.
        allowed = _filled(image.shape, ANYTHING)
        allowed[grown(inside, RIM_PX)] = BACKGROUND | RIM
        paint_tubules(allowed, inside.astype(np.int32))
        allowed[_necks(inside) & inside] = TUBULE
    elif kind == "artery":
        allowed = _filled(image.shape, ANYTHING & ~ARTERY)
        allowed[inside] = WALL
        allowed[grown(inside, -4)] = ARTERY
        allowed[grown(grown(_blank(image), -3), 2) & grown(inside, -4)] = LUMEN
    elif kind == "tuft":
        allowed = np.where(inside, TUFT, ANYTHING & ~TUFT).astype(np.uint32)
    elif kind == "glomerulus":
        allowed = np.where(inside, GLOMERULUS, ANYTHING & ~GLOMERULUS).astype(np.uint32)
        allowed[inside & grown(grown(_blank(image), -2), 2) & ~grown(inside, -12)] = CAPSULE
    else:
        raise ValueError(kind)
    return _example(image, allowed, inside)


def _necks(mask: np.ndarray) -> np.ndarray:
    """Where tubules that were labelled as one may part."""
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1.5)
    peaks = (distance == ndimage.maximum_filter(distance, 15)) & mask
    parts = watershed(-distance, ndimage.label(grown(peaks, 3))[0], mask=mask)
    return grown(find_boundaries(expand_labels(parts, 50)), 5)


def cgmh(item: Item) -> Example:
    """Tufts, and glass, from a glomerulus set whose outlines mostly follow the tuft."""
    image, mask = item.at(HUMAN_MPP)
    allowed = _filled(image.shape, ANYTHING & ~GLOMERULUS)
    allowed[grown(mask > 0, 16)] = ANYTHING & ~TUFT
    allowed[grown(mask > 0, 3)] = ANYTHING
    allowed[mask > 0] = GLOMERULUS
    allowed[grown(mask == 1, -4) & ~grown(grown(_blank(image), -3), 3)] = TUFT
    pieces, _ = ndimage.label(grown(_blank(image), -1))
    glass = (np.bincount(pieces.ravel()) > 90_000)[pieces] & (pieces > 0)
    allowed[glass & (mask == 0)] = BACKGROUND
    return _example(image, allowed, mask > 0)


def aachen(item: Item) -> Example:
    tubules = expand_labels(ndimage.label(item.mask == 1)[0], 2) * np.isin(item.mask, (1, 7))
    image, mask = item.at(MOUSE_MPP)
    lookup = np.zeros(NOT_LABELLED + 1, np.uint32)
    lookup[:8] = BACKGROUND, CORE, CAPSULE, TUFT, VEIN, WALL, LUMEN, BACKGROUND | RIM
    allowed = lookup[mask]
    outside = mask == NOT_LABELLED
    instances = resize_labels(tubules, image.shape)
    nearest = ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True)
    paint_tubules(allowed, instances[*nearest])  # no rim where the labels merely stop
    allowed[outside] = 0
    return _example(image, allowed, np.isin(mask, (3, 5)))


def synthetic(seed: int) -> Example:
    species, mpp = ("mouse", MOUSE_MPP) if seed % 4 == 0 else ("human", HUMAN_MPP)
    side_um = 400 * mpp
    kidney = SyntheticKidney.random(
        side_um, side_um, seed=seed, mpp=mpp, species=species, fill=True, arteries=2, glomeruli=1
    )
    image = kidney.render()
    allowed = _filled(image.shape, BACKGROUND)
    paint_tubules(allowed, kidney.instances(classes.TUBULE))
    for name, label in (
        (classes.VEIN_OR_TEAR, VEIN),
        (classes.GLOMERULUS, CAPSULE),
        (classes.TUFT, TUFT),
        (classes.ARTERY, WALL),
        (classes.LUMEN, LUMEN),
    ):
        allowed[kidney.instances(name) > 0] = label
    return _example(image, allowed, allowed & (ARTERY | TUFT) > 0)


def model_windows(data: Path, split: str) -> list[Mapping[str, Any]]:
    windows = json.loads(MODEL_LABELS.read_bytes())
    sets = {window["set"] for window in windows}
    images = {(name, row["image"]) for name in sets for row in index_rows(data, name, split)}
    return [window for window in windows if (window["set"], window["image"]) in images]


def model_labelled(data: Path, window: Mapping[str, Any]) -> Example:
    zoom = window["mpp"] / HUMAN_MPP
    image = resize_image(
        np.array(Image.open(data / window["set"] / window["image"]).convert("RGB")), zoom
    )
    drawn: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(image.shape[:2], np.int32))
    for number, item in enumerate(window["objects"], 1):
        points = np.rint((np.array(item["points"]) * zoom - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(drawn[item["class"]], [points], number, shift=4)
    rest = ANYTHING & ~ARTERY if classes.ARTERY in window["complete"] else ANYTHING
    allowed = _filled(image.shape, BACKGROUND if classes.TUBULE in window["complete"] else rest)
    allowed[grown(drawn[classes.TUBULE] > 0, 1)] = BACKGROUND | RIM
    allowed[grown(drawn[classes.ARTERY] > 0, 2)] = BACKGROUND | WALL
    allowed[drawn["Interstitium"] > 0] = BACKGROUND
    paint_tubules(allowed, drawn[classes.TUBULE])
    allowed[drawn[classes.VEIN_OR_TEAR] > 0] = VEIN
    allowed[drawn[classes.GLOMERULUS] > 0] = GLOMERULUS
    arteries, lumina = drawn[classes.ARTERY], drawn[classes.LUMEN] > 0
    allowed[arteries > 0] = ARTERY
    allowed[(arteries > 0) & (np.isin(arteries, arteries[lumina]) | ~grown(arteries > 0, -4))] = (
        WALL
    )
    allowed[lumina] = LUMEN
    allowed[drawn["Unsure"] > 0] = ANYTHING
    left, top, right, bottom = (max(0, round(value * zoom)) for value in window["window"])
    place = np.s_[top:bottom, left:right]
    # Outlines end at the window's edge, where there is no true rim.
    inner = np.pad(allowed[place][3:-3, 3:-3], 3)
    focus = (arteries > 0) | (drawn["Interstitium"] > 0) | (drawn[classes.VEIN_OR_TEAR] > 0)
    return _example(image[place].copy(), inner, focus[place])
