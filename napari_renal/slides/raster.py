"""Grids of pixels that can be read by whole-pixel windows: what every file format provides."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from napari_renal.errors import UnreadableRegionError

GLASS = 255
_CACHE_BYTES = 48 * 2**20
_CACHED_STRIP_ROWS = 1024
_HALVED_STRIP_ROWS = 32


class Plane(NamedTuple):
    channel: int = 0
    z: int = 0


class Raster(ABC):
    """One resolution of an image. A window is (H, W, 3) if `rgb`, and (H, W) otherwise."""

    def __init__(self, width: int, height: int, dtype: Any, *, rgb: bool) -> None:
        self.width, self.height = int(width), int(height)
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.rgb = rgb

    @abstractmethod
    def window(self, plane: Plane, rows: range, columns: range) -> np.ndarray:
        """Pixels that lie inside the raster. The result may be a view: do not write to it."""

    @cached_property
    def halved(self) -> Raster:
        """This raster at half the resolution, computed where it is read."""
        return HalvedRaster(self)

    def forget(self, *, only_halved: bool = False) -> None:
        """Let go of the remembered pixels, here and at each halving."""
        if halved := vars(self).get("halved"):
            halved.forget()

    def blank(self, height: int, width: int) -> np.ndarray:
        """What stands where nothing was scanned."""
        if self.rgb:
            return np.full((height, width, 3), full_scale(self.dtype), self.dtype)
        return np.zeros((height, width), self.dtype)


class TiledRaster(Raster):
    """A raster that is decoded tile by tile, and remembers the latest tiles."""

    def __init__(
        self, width: int, height: int, dtype: Any, *, rgb: bool, tile_shape: tuple[int, int]
    ) -> None:
        super().__init__(width, height, dtype, rgb=rgb)
        self.tile_height, self.tile_width = tile_shape
        self._tiles: OrderedDict[tuple[Plane, int, int], np.ndarray] = OrderedDict()
        self._cached_bytes = 0
        # A window of a file in strips costs the full width, so a row of windows must fit.
        self._in_strips = self.tile_width >= self.width > _CACHED_STRIP_ROWS
        strip_bytes = self.blank(1, self.width).nbytes * _CACHED_STRIP_ROWS * self._in_strips
        self._cache_limit_bytes = max(_CACHE_BYTES, strip_bytes)
        self._cache_lock = threading.Lock()

    @abstractmethod
    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        """One tile. At the right and bottom edges it may or may not be cut to size."""

    @cached_property
    def halved(self) -> Raster:
        if self._in_strips:  # square tiles would decode each strip again for every column
            return HalvedRaster(self, tile_shape=(_HALVED_STRIP_ROWS, (self.width + 1) // 2))
        return HalvedRaster(self)

    def forget(self, *, only_halved: bool = False) -> None:
        super().forget()
        if not only_halved:
            with self._cache_lock:
                self._tiles.clear()
                self._cached_bytes = 0

    def tile_extent(self, row: int, column: int) -> tuple[range, range]:
        top, left = row * self.tile_height, column * self.tile_width
        return (
            range(top, min(top + self.tile_height, self.height)),
            range(left, min(left + self.tile_width, self.width)),
        )

    def window(self, plane: Plane, rows: range, columns: range) -> np.ndarray:
        pixels = np.empty((len(rows), len(columns), *((3,) if self.rgb else ())), self.dtype)
        for row, from_rows, to_rows in _spans(rows, self.tile_height):
            for column, from_columns, to_columns in _spans(columns, self.tile_width):
                tile = self._tile(plane, row, column)
                pixels[to_rows, to_columns] = tile[from_rows, from_columns]
        return pixels

    def _tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        key = plane, row, column
        with self._cache_lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = self.decode_tile(plane, row, column)
        with self._cache_lock:
            if key not in self._tiles:
                self._tiles[key] = tile
                self._cached_bytes += tile.nbytes
            while self._cached_bytes > self._cache_limit_bytes and len(self._tiles) > 1:
                self._cached_bytes -= self._tiles.popitem(last=False)[1].nbytes
        return tile


class HalvedRaster(TiledRaster):
    """Means of 2 × 2 pixels. A chain of these reduces any image in bounded memory."""

    def __init__(self, finer: Raster, *, tile_shape: tuple[int, int] = (256, 256)) -> None:
        super().__init__(
            (finer.width + 1) // 2,
            (finer.height + 1) // 2,
            finer.dtype if finer.dtype in (np.uint8, np.uint16) else np.float32,
            rgb=finer.rgb,
            tile_shape=tile_shape,
        )
        self._finer = finer

    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        import cv2

        rows, columns = self.tile_extent(row, column)
        pixels = padded_window(
            self._finer,
            plane,
            range(2 * rows.start, 2 * rows.stop),
            range(2 * columns.start, 2 * columns.stop),
        ).astype(self.dtype, copy=False)
        return cv2.resize(pixels, (len(columns), len(rows)), interpolation=cv2.INTER_AREA)


class CachedRaster(TiledRaster):
    """Pixels from another library, asked for in that library's own chunks or frames."""

    def __init__(
        self,
        width: int,
        height: int,
        dtype: Any,
        read: Callable[[Plane, range, range], np.ndarray],
        *,
        rgb: bool,
        tile_shape: tuple[int, int],
    ) -> None:
        super().__init__(width, height, dtype, rgb=rgb, tile_shape=tile_shape)
        self._read = read

    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        rows, columns = self.tile_extent(row, column)
        try:
            return self._read(plane, rows, columns)
        except (ValueError, RuntimeError, IndexError, OSError) as error:
            raise unreadable() from error


class ArrayRaster(Raster):
    """Any sliceable array. `axes` names its dimensions: Y, X, C, Z, S (colour) or another letter,
    of which the first position is taken."""

    def __init__(self, array: Any, axes: str) -> None:
        sizes = dict(zip(axes, array.shape, strict=True))
        super().__init__(sizes["X"], sizes["Y"], array.dtype, rgb="S" in axes)
        self._array, self._axes = array, axes
        kept = [axis for axis in axes if axis in "YXS"]
        self._order = [kept.index(axis) for axis in "YXS" if axis in kept]

    def window(self, plane: Plane, rows: range, columns: range) -> np.ndarray:
        index = {
            "Y": slice(rows.start, rows.stop),
            "X": slice(columns.start, columns.stop),
            "S": slice(0, 3),
            "C": plane.channel,
            "Z": plane.z,
        }
        pixels = self._array[tuple(index.get(axis, 0) for axis in self._axes)]
        return np.asarray(pixels, self.dtype).transpose(self._order)


def padded_window(raster: Raster, plane: Plane, rows: range, columns: range) -> np.ndarray:
    """A window that may pass the raster's edge, which is repeated outwards."""
    inner_rows, inner_columns = _clamped(rows, raster.height), _clamped(columns, raster.width)
    pixels = raster.window(plane, inner_rows, inner_columns)
    for axis, (wanted, inner) in enumerate([(rows, inner_rows), (columns, inner_columns)]):
        if wanted != inner:
            positions = np.arange(wanted.start, wanted.stop) - inner.start
            pixels = pixels.take(positions, axis=axis, mode="clip")
    return pixels


def unreadable(corner: tuple[int, int] | None = None) -> UnreadableRegionError:
    place = f" near x = {corner[0]}, y = {corner[1]}" if corner else ""
    return UnreadableRegionError(
        f"Part of the slide{place} cannot be read: the file is damaged there or no longer "
        "reachable. Copy it again from its source, or scan the slide again."
    )


def full_scale(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0


def over_glass(rgba: np.ndarray) -> np.ndarray:
    """Drop the alpha channel; what is transparent becomes glass."""
    white = full_scale(rgba.dtype)
    if rgba[..., 3].min() == white:
        return np.ascontiguousarray(rgba[..., :3])
    opacity = rgba[..., 3:] / np.float32(white)
    return (rgba[..., :3] * opacity + white * (1 - opacity)).astype(rgba.dtype)


def _clamped(span: range, length: int) -> range:
    start = min(max(span.start, 0), length - 1)
    return range(start, max(min(span.stop, length), start + 1))


def _spans(span: range, tile_px: int) -> list[tuple[int, slice, slice]]:
    """For each tile that a span crosses: its index, the part of it, and the part of the span."""
    spans = []
    for index in range(span.start // tile_px, (span.stop - 1) // tile_px + 1):
        origin = index * tile_px
        start, stop = max(span.start, origin), min(span.stop, origin + tile_px)
        in_span = slice(start - span.start, stop - span.start)
        spans.append((index, slice(start - origin, stop - origin), in_span))
    return spans
