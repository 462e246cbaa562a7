"""The crops from which the classifier of `glomeruli` learns, and what the teacher sees in each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from napari_renal.learn.data.examples import Crop, Example, resize_image
from napari_renal.models import Model
from napari_renal.study.classes import ARTERY
from recipes import dino
from recipes.glomeruli.candidates import Box, belief, candidates, true_boxes
from recipes.glomeruli.card import CLASSIFIER
from recipes.glomeruli.data import BACKGROUND, OPEN, SCLEROSED
from recipes.glomeruli.segmenter import Labelled
from recipes.public import read_set
from recipes.steadiness import denser
from recipes.structures.data import model_windows

TEACHER_PX = 168
UNLABELLED_SET = "unlabelled-more"


@dataclass
class Case:
    name: str  # of its set
    group: str
    crop: Crop


def cut(image: np.ndarray, box: Sequence[float], allowed: int) -> Crop:
    """The box with room to turn in, at a little over the classifier's resolution."""
    left, top, right, bottom = box
    side = max(right - left, bottom - top)
    x, y = max(int(left - side / 2), 0), max(int(top - side / 2), 0)
    zoom = min(1, 1.2 * CLASSIFIER.size_px / side)
    part = resize_image(image[y : int(bottom + side / 2), x : int(right + side / 2)], zoom)
    inner = np.array([left - x, top - y, right - x, bottom - y]) * zoom
    return Crop(part.copy(), tuple(inner), allowed)


def framed(crop: Crop, side: int) -> np.ndarray:
    """The crop as a run frames it."""
    corner, far = np.reshape(crop.box, (2, 2))
    zoom = side / ((far - corner) * (1 + 2 * CLASSIFIER.margin))
    matrix = np.column_stack([np.diag(zoom), (side - 1) / 2 - zoom * (corner + far - 1) / 2])
    return cv2.warpAffine(crop.image, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)


def _case(image: Labelled, box: Box, label: int) -> Case:
    crop = cut(image.item.image, np.multiply(box, image.mpp / image.item.mpp), label)
    return Case(image.name, image.item.row.get("group", image.name), crop)


def outlined(data: Path, images: Sequence[Labelled], split: str) -> list[Case]:
    """Labelled glomeruli, and arteries, which a thick wall makes look sclerosed."""
    cases = [_case(image, *found) for image in images for found in true_boxes(image.example)]
    for item in read_set(data, "lesions/aidpath", split):
        label = SCLEROSED if item.row["label"] == "globally_sclerotic" else OPEN
        crop = cut(item.image, (0, 0, *item.image.shape[1::-1]), label)
        cases.append(Case("lesions/aidpath", item.row["group"], crop))
    return _capped([*cases, *_arteries(data, split)], 450)


def _arteries(data: Path, split: str) -> Iterator[Case]:
    for window in model_windows(data, split):
        outlines = [o["points"] for o in window["objects"] if o["class"] == ARTERY]
        large = [p for p in outlines if np.ptp(p, axis=0).min() * window["mpp"] > 45]
        if large:
            image = cv2.imread(data / window["set"] / window["image"], cv2.IMREAD_COLOR_RGB)
            for points in large:
                box = (*np.min(points, axis=0), *np.max(points, axis=0))
                yield Case("arteries", window["image"], cut(image, box, BACKGROUND))


def _capped(cases: Sequence[Case], limit: int) -> list[Case]:
    kinds: dict[tuple[str, int], list[Case]] = {}
    for index in np.random.default_rng(0).permutation(len(cases)):
        kinds.setdefault((cases[index].name, cases[index].crop.allowed), []).append(cases[index])
    return [case for kind in kinds.values() for case in kind[:limit]]


def embeddings(cases: Sequence[Case]) -> np.ndarray:
    """The teacher's own token, and the mean of those in the middle of the crop."""
    side, rows = TEACHER_PX // dino.TOKEN_PX, []
    for start in range(0, len(cases), 8):
        images = np.stack([framed(case.crop, TEACHER_PX) for case in cases[start : start + 8]])
        tokens = dino.tokens(images, (12,))
        middle = tokens[:, 1:].unflatten(1, (side, side))[:, 2:-2, 2:-2].mean((1, 2))
        rows.append(np.hstack([tokens[:, 0], middle]))
    return np.vstack(rows)


def proposed(segmenter: Model, images: Iterable[Labelled]) -> list[Case]:
    """What the segmenter half believes in, on a darker or paler copy of each image."""
    rng, cases = np.random.default_rng(0), []
    for image in images:
        spoiled = denser(image.example.image, np.exp(rng.uniform(-0.45, 0.45)))
        found = candidates(belief(segmenter, spoiled), image.example)
        cases += [_case(image, box, label) for box, label in found]
    # Most true ones are among the outlined already, and the teacher takes its time.
    false = [case for case in cases if case.crop.allowed & BACKGROUND]
    true = [case for case in cases if not case.crop.allowed & BACKGROUND]
    return _capped(false, 250) + _capped(true, 40)


def unlabelled(data: Path, mpp: float) -> Iterator[Labelled]:
    """Sirius red cores and a nephrectomy, of whose candidates the teacher is the only judge."""
    for item in read_set(data, "unlabelled-more", "train"):
        if item.row["source"] != "umdst" and item.mpp < mpp:
            image, _ = item.at(mpp)
            allowed = np.full(image.shape[:2], BACKGROUND | SCLEROSED, np.uint32)
            yield Labelled(UNLABELLED_SET, item, Example(image, allowed), mpp)
