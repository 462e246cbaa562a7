"""Pyramid levels, the choice among them, and exact resampling."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_renal.slides.geometry import Region
from napari_renal.slides.raster import Raster

# A level this much coarser than asked will do: 0.5 µm/px should not decode a 0.26 µm/px level.
_COARSER_TOLERANCE = 1.1
_PIECE_PX = 2048
_SUBPIXELS = 256

WindowReader = Callable[[Raster, range, range], np.ndarray]


@dataclass(frozen=True)
class Level:
    """One resolution. A pixel of it spans `scale_x` by `scale_y` level-0 pixels."""

    raster: Raster = field(repr=False)
    scale_x: float
    scale_y: float

    @property
    def width(self) -> int:
        return self.raster.width

    @property
    def height(self) -> int:
        return self.raster.height

    @property
    def downsample(self) -> float:
        return (self.scale_x + self.scale_y) / 2

    def halved(self) -> Level:
        return Level(self.raster.halved, 2 * self.scale_x, 2 * self.scale_y)


def stored_levels(rasters: Sequence[Raster]) -> tuple[Level, ...]:
    """Scanners reduce by a whole factor and round the size, so 4.0001 from the sizes means 4."""
    width, height = rasters[0].width, rasters[0].height
    levels = []
    for raster in rasters:
        scales = width / raster.width, height / raster.height
        ratio = scales[0] if width > height else scales[1]
        for whole in (2 ** round(math.log2(ratio)), round(ratio)):
            if abs(width / whole - raster.width) < 1 and abs(height / whole - raster.height) < 1:
                scales = float(whole), float(whole)
                break
        levels.append(Level(raster, *scales))
    return tuple(levels)


def level_for(levels: Sequence[Level], downsample: float) -> Level:
    """The coarsest level that is fine enough, halving a stored one where the file has a gap."""
    coarsest = downsample * _COARSER_TOLERANCE
    level = next((each for each in reversed(levels) if each.downsample <= coarsest), levels[0])
    while 2 * level.downsample <= coarsest and max(level.width, level.height) > 1:
        level = level.halved()
    return level


def resample(
    levels: Sequence[Level], region: Region, slide: Region, out: np.ndarray, read: WindowReader
) -> None:
    """Fill `out` with `region`. Pixels whose centres are off the slide are left as they are.

    Each pixel depends only on its own place and on the scale, so pieces match the whole.
    """
    step_y, step_x = region.height / out.shape[0], region.width / out.shape[1]
    level = level_for(levels, min(step_x, step_y))
    across = list(_pieces(region.x, step_x, out.shape[1], slide.width, level.scale_x))
    for down in _pieces(region.y, step_y, out.shape[0], slide.height, level.scale_y):
        for piece in across:
            pixels = read(level.raster, down.source, piece.source)
            out[down.target, piece.target] = _interpolate(pixels, piece, down)


@dataclass(frozen=True)
class _Piece:
    """A run of output pixels along one axis, and the level's pixels that they are made from."""

    target: slice
    source: range
    centres: np.ndarray  # within `source`
    blur_sigma: float
    blur_radius: int

    @property
    def is_copy(self) -> bool:
        return np.array_equal(self.centres, np.arange(len(self.source)))


def _pieces(start: float, step: float, count: int, extent: float, scale: float) -> Iterator[_Piece]:
    centres = start + (np.arange(count) + 0.5) * step
    first, stop = (int(index) for index in np.searchsorted(centres, [0, extent]))
    # On a fixed sub-pixel grid, rounding errors cannot depend on where a read starts.
    centres = np.floor((centres / scale - 0.5) * _SUBPIXELS + 0.501) / _SUBPIXELS
    reduction = round(min(step, extent) / scale, 6)
    sigma = 0.5 * math.sqrt(reduction**2 - 1) if reduction > 1.1 else 0.0
    radius = math.ceil(2 * sigma)
    length = max(1, int(_PIECE_PX / max(reduction, 1)))
    for begin in range(first, stop, length):
        target = slice(begin, min(begin + length, stop))
        own = centres[target]
        source = range(math.floor(own[0]) - radius, math.ceil(own[-1]) + radius + 1)
        yield _Piece(target, source, (own - source.start).astype(np.float32), sigma, radius)


def _interpolate(pixels: np.ndarray, across: _Piece, down: _Piece) -> np.ndarray:
    if across.is_copy and down.is_copy:
        return pixels
    import cv2

    if across.blur_radius or down.blur_radius:
        kernel = 2 * across.blur_radius + 1, 2 * down.blur_radius + 1
        pixels = cv2.GaussianBlur(pixels, kernel, across.blur_sigma, sigmaY=down.blur_sigma)
    x, y = np.meshgrid(across.centres, down.centres)
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
