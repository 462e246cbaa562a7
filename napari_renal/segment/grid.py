"""A slide at a model's pixel size. The grid is fixed to the slide, so all runs agree."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import UncalibratedError
from napari_renal.segment.options import RunOptions
from napari_renal.slides import Modality, Region, Slide
from napari_renal.study import polygonal


class Window(NamedTuple):
    """A rectangle of whole model pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def padded(self, margin: int) -> Window:
        return Window(
            self.left - margin, self.top - margin, self.right + margin, self.bottom + margin
        )

    def clipped(self, other: Window) -> Window:
        (left, top, right, bottom), (x, y, x_end, y_end) = self, other
        return Window(max(left, x), max(top, y), min(right, x_end), min(bottom, y_end))

    def within(self, outer: Window) -> tuple[slice, slice]:
        """The rows and columns of this window in an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def cells(self, side: int) -> Iterator[Window]:
        """The squares of the fixed grid of that size that meet this window."""
        for top in range(self.top // side * side, self.bottom, side):
            for left in range(self.left // side * side, self.right, side):
                yield Window(left, top, left + side, top + side)


@dataclass(frozen=True)
class Grid:
    slide: Slide
    mpp: float
    options: RunOptions = field(default_factory=RunOptions)

    @cached_property
    def scale(self) -> np.ndarray:
        """Level-0 pixels per model pixel, in x and y."""
        size = self.slide.pixel_size
        if size is None:
            raise UncalibratedError.for_slide(self.slide.name)
        return np.array([self.mpp / size.x_um, self.mpp / size.y_um])

    @cached_property
    def whole(self) -> Window:
        return self.window(self.slide.region)

    def window(self, region: Region) -> Window:
        left, top, right, bottom = np.round(np.divide(region.bounds, np.tile(self.scale, 2)), 6)
        return Window(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))

    def region(self, window: Window) -> Region:
        x, y = self.scale.tolist()
        left, top, right, bottom = map(int, window)
        return Region.from_bounds(left * x, top * y, right * x, bottom * y)

    def box(self, window: Window) -> Geometry:
        return shapely.box(*self.region(window).bounds)

    def to_slide(self, geometries: np.ndarray) -> np.ndarray:
        """Outlines in model pixels as level-0 outlines, trimmed to the slide."""
        scaled = shapely.transform(geometries, lambda xy: np.round(xy * self.scale, 2))
        bounds = shapely.bounds(scaled).reshape(-1, 4)
        beyond = (bounds[:, :2] < 0) | (bounds[:, 2:] > (self.slide.width, self.slide.height))
        broken = ~shapely.is_valid(scaled)
        scaled[broken] = shapely.make_valid(
            scaled[broken], method="structure", keep_collapsed=False
        )
        for index in np.flatnonzero(beyond.any(axis=1)):
            inside = scaled[index].intersection(shapely.box(*self.slide.region.bounds))
            scaled[index] = polygonal(inside)
        return scaled

    def read(self, window: Window) -> np.ndarray:
        """The network's input: uint8, H x W x 3."""
        region, size = self.region(window), window.shape[::-1]
        if self.slide.modality is Modality.BRIGHTFIELD:
            return self.slide.read(region, size)
        dark, bright = self._intensity_range
        grey = (self._read_channel(region, size) - dark) * (220 / (bright - dark))
        return np.repeat(np.clip(grey, 0, 255).astype(np.uint8)[..., None], 3, axis=2)

    def read_mirrored(self, window: Window) -> np.ndarray:
        """Like `read`, but the image's edge is a mirror, so a cut object does not end in glass."""
        width, height = np.maximum((self.slide.width, self.slide.height) / self.scale + 1e-6, 1)
        inner = window.clipped(Window(0, 0, int(width), int(height)))
        left, top, right, bottom = np.abs(np.subtract(window, inner))
        if inner == window or min(inner.shape) < 1:
            return self.read(window)
        return np.pad(self.read(inner), ((top, bottom), (left, right), (0, 0)), "symmetric")

    def _read_channel(self, region: Region, size: tuple[int, int]) -> np.ndarray:
        return self.slide.read_channel(region, size, channel=self.options.channel, z=self.options.z)

    @cached_property
    def _intensity_range(self) -> tuple[float, float]:
        """From the whole image, so that no tile is scaled differently from its neighbour."""
        height, width = np.minimum(self.whole.shape, 2048).tolist()
        values = self._read_channel(self.slide.region, (width, height))
        dark, bright = np.percentile(values, [1, 99.8]).tolist()
        return dark, bright if bright > dark else dark + 1
