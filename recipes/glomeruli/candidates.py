"""Boxes round labelled glomeruli, and round what a segmenter takes for one."""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_renal.learn.data.examples import Example
from napari_renal.models import Model
from napari_renal.segment import class_probability
from napari_renal.slides import ArraySlide
from napari_renal.study.classes import GLOMERULUS
from recipes.glomeruli.card import CARD
from recipes.glomeruli.data import BACKGROUND, EITHER, OPEN, SCLEROSED

Box = tuple[float, float, float, float]


def belief(model: Model, image: np.ndarray, class_name: str = GLOMERULUS) -> np.ndarray:
    slide = ArraySlide(image, mpp=CARD.mpp)
    return class_probability(slide, model, class_name, slide.region)[0]


def candidates(probability: np.ndarray, example: Example) -> Iterator[tuple[Box, int]]:
    """What the segmenter half believes in, with the label that most of each has."""
    count, pieces, stats, _ = cv2.connectedComponentsWithStats((probability > 0.15).view(np.uint8))
    for piece in range(1, count):
        x, y, width, height, area = stats[piece].tolist()
        if area * CARD.mpp**2 > 1200:
            place = np.s_[y : y + height, x : x + width]
            share = np.bincount(example.allowed[place][pieces[place] == piece], minlength=8) / area
            true = share[[OPEN, SCLEROSED, EITHER]].sum()
            if true > 0.4 or (true < 0.02 and share[0] < 0.3):
                share[0] = 0
                share[[BACKGROUND, BACKGROUND | SCLEROSED]] *= true < 0.02
                yield (x, y, x + width, y + height), int(share.argmax())


def true_boxes(example: Example) -> Iterator[tuple[Box, int]]:
    for label in (OPEN, SCLEROSED, EITHER):
        stats = cv2.connectedComponentsWithStats((example.allowed == label).view(np.uint8))[2]
        for x, y, width, height, area in stats[1:].tolist():
            if area * CARD.mpp**2 > 1700:
                yield (x, y, x + width, y + height), label
