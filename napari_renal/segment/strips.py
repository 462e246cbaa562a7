"""Labelled pixels as strips along rows, so that a thousand objects cost a few array operations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Strips(NamedTuple):
    size: int  # how many objects there are; they are numbered from 0
    owner: np.ndarray
    y: np.ndarray
    x: np.ndarray
    length: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, count: int) -> Strips:
        """Label 1 is object 0. The image's outermost pixels must be empty."""
        flat = labels.ravel()
        edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        filled = np.flatnonzero(flat[edges])
        starts = edges[filled]
        y, x = np.divmod(starts, labels.shape[1])
        return cls(count, flat[starts].astype(np.intp) - 1, y, x, edges[filled + 1] - starts)

    def only(self, kept: np.ndarray) -> Strips:
        """The objects for which `kept` is true, numbered anew."""
        own = np.flatnonzero(kept[self.owner])
        owner = (np.cumsum(kept) - 1)[self.owner[own]]
        return Strips(int(kept.sum()), owner, self.y[own], self.x[own], self.length[own])

    def moved(self, dx: np.ndarray | int, dy: np.ndarray | int) -> Strips:
        return self._replace(x=self.x + dx, y=self.y + dy)

    def boxes(self) -> np.ndarray:
        """Left, top, right and bottom, as four rows with a column for each object."""
        boxes = np.zeros((4, self.size), np.intp)
        boxes[:2] = np.iinfo(np.intp).max
        np.minimum.at(boxes[0], self.owner, self.x)
        np.minimum.at(boxes[1], self.owner, self.y)
        np.maximum.at(boxes[2], self.owner, self.x + self.length)
        np.maximum.at(boxes[3], self.owner, self.y + 1)
        return boxes

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each object, the sum of a value for each of its strips, or else their number."""
        return np.bincount(self.owner, values, self.size)

    def sums(self, image: np.ndarray) -> np.ndarray:
        """For each object, the sum of the image's bytes under it."""
        starts = np.cumsum(self.length) - self.length
        under = image.ravel()[self.pixels(image.shape[1])]
        return self.totals(np.add.reduceat(under, starts, dtype=np.uint32))

    def pixels(self, width: int) -> np.ndarray:
        """Their places in a flattened image of that width."""
        before = np.cumsum(self.length) - self.length
        places = np.repeat(self.y * width + self.x - before, self.length)
        return np.add(places, np.arange(len(places)), out=places)
