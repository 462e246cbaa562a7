"""Rectangles and pixel sizes."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Region:
    """A rectangle in level-0 pixels, measured from the top-left corner of the top-left pixel."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_bounds(cls, left: float, top: float, right: float, bottom: float) -> Region:
        return cls(left, top, right - left, bottom - top)

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right, bottom: the order that shapely uses."""
        return self.x, self.y, self.right, self.bottom

    def padded(self, margin: float) -> Region:
        return Region(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def intersection(self, other: Region) -> Region | None:
        left, top = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        if right <= left or bottom <= top:
            return None
        return Region.from_bounds(left, top, right, bottom)


@dataclass(frozen=True, slots=True)
class PixelSize:
    """The size of a level-0 pixel, and where that figure came from."""

    x_um: float
    y_um: float
    source: str

    @property
    def area_um2(self) -> float:
        return self.x_um * self.y_um

    @property
    def mean_um(self) -> float:
        return math.sqrt(self.area_um2)
