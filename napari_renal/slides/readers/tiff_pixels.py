"""The pixels of one TIFF resolution, decoded tile by tile."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF

from napari_renal.errors import SlideError
from napari_renal.slides.levels import stored_levels
from napari_renal.slides.raster import (
    HalvedRaster,
    Plane,
    Raster,
    TiledRaster,
    over_glass,
    unreadable,
)
from napari_renal.slides.source import check_size, check_untiled_size

_RAW_STRIP_BYTES = 2**20
# Tells a JPEG decoder that the samples are RGB. Without it, they are taken for YCbCr.
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


class TiffRaster(TiledRaster):
    """`pages` run through `page_axes`, the axes that no single page holds, in row-major order.

    `finer` is the next larger level, which fills in for a tile that is missing from this one.
    """

    def __init__(
        self,
        pages: Sequence[Any],
        page_axes: Mapping[str, int],
        *,
        downsample: float = 1,
        finer: TiffRaster | None = None,
    ) -> None:
        self._pages, self._page_axes, self._downsample = pages, page_axes, downsample
        self._finer = finer
        self._key = key = pages[0].keyframe
        check_size(key.imagewidth, key.imagelength)
        if key.compression not in TIFF.DECOMPRESSORS:
            raise SlideError("its compression is unknown. Export it with JPEG, LZW or none.")
        self._palette = _colour_palette(key)
        # Uncompressed rows can be read a few at a time, even from one enormous strip.
        self._raw = key.is_final and not key.is_tiled and key.dtype != bool
        if self._raw:
            row_bytes = key.imagewidth * key.shaped[-1] * key.dtype.itemsize
            shape = max(1, _RAW_STRIP_BYTES // row_bytes), key.imagewidth
        elif key.is_tiled:
            shape = key.tilelength, key.tilewidth
        else:
            shape = min(key.rowsperstrip, key.imagelength), key.imagewidth
        check_untiled_size(shape[1], shape[0])
        rgb = _is_colour(key) or self._palette is not None
        dtype = np.uint8 if self._palette is not None or key.dtype == bool else key.dtype
        super().__init__(key.imagewidth, key.imagelength, dtype, rgb=rgb, tile_shape=shape)
        self.samples = 1 if rgb else key.samplesperpixel
        self._decode = key.decode

    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        rows, columns = self.tile_extent(row, column)
        try:
            pixels = self._samples(plane, row, column)
            if pixels is None:
                return self._filled_in(plane, rows, columns)
            if pixels.shape[0] < len(rows) or pixels.shape[1] < len(columns):
                raise ValueError("the tile is too small")
        except (ValueError, RuntimeError, IndexError, OSError) as error:
            x, y = (round(span.start * self._downsample) for span in (columns, rows))
            raise unreadable((x, y)) from error
        if self._palette is not None:
            return self._palette[pixels[..., 0]]
        if self.rgb:
            return over_glass(pixels) if self._has_alpha(pixels) else pixels[..., :3]
        return pixels[..., 0]

    @cached_property
    def halved(self) -> Raster:
        key = self._key
        is_jpeg = key.compression == COMPRESSION.JPEG and key.is_tiled and key.shaped[-1] == 3
        if is_jpeg and self.rgb and self.dtype == np.uint8 and len(self._pages) == 1:
            return _HalvedJpeg(self, key)
        return super().halved

    def _filled_in(self, plane: Plane, rows: range, columns: range) -> np.ndarray:
        import cv2

        finer = self._finer
        if finer is None or not finer._holds_any(
            plane, *(at := self._within(finer, rows, columns))
        ):
            return self.blank(len(rows), len(columns))
        size = len(columns), len(rows)
        return cv2.resize(finer.window(plane, *at), size, interpolation=cv2.INTER_AREA)

    def _within(self, finer: TiffRaster, rows: range, columns: range) -> tuple[range, range]:
        step = stored_levels([finer, self])[1].downsample
        return (
            range(int(rows.start * step), min(math.ceil(rows.stop * step), finer.height)),
            range(int(columns.start * step), min(math.ceil(columns.stop * step), finer.width)),
        )

    def _holds_any(self, plane: Plane, rows: range, columns: range) -> bool:
        """From the directory alone, since a scanner leaves out most of the glass."""
        down, across = -(-self.height // self.tile_height), -(-self.width // self.tile_width)
        lengths = self._page(0, plane.z).databytecounts
        left, right = columns.start // self.tile_width, (columns.stop - 1) // self.tile_width + 1
        top, bottom = rows.start // self.tile_height, (rows.stop - 1) // self.tile_height + 1
        starts = range(top * across, min(bottom, down) * across, across)
        if self._raw or any(any(lengths[start + left : start + right]) for start in starts):
            return True
        finer = self._finer
        return finer is not None and finer._holds_any(plane, *self._within(finer, rows, columns))

    def _has_alpha(self, pixels: np.ndarray) -> bool:
        return pixels.shape[2] == 4 and any(self._key.extrasamples)

    def _samples(self, plane: Plane, row: int, column: int) -> np.ndarray | None:
        """(H, W, samples) of the plane, or None where the scanner wrote no tile."""
        channel, sample = divmod(plane.channel, self.samples)
        page = self._page(channel, plane.z)
        if page is None:
            return None
        separate = self._key.shaped[0]
        if separate == 1:
            pixels = self._segment(page, 0, row, column)
            return pixels if pixels is None or self.rgb else pixels[..., sample : sample + 1]
        wanted = range(separate) if self.rgb else [sample]
        parts = [self._segment(page, each, row, column) for each in wanted]
        present = [part for part in parts if part is not None]
        return np.dstack(present) if len(present) == len(parts) else None

    def _page(self, channel: int, z: int) -> Any:
        index = 0
        for axis, size in self._page_axes.items():
            index = index * size + {"C": channel, "Z": z}.get(axis, 0)
        with self._key.parent.filehandle.lock:
            return self._pages[index]

    def _segment(self, page: Any, sample: int, row: int, column: int) -> np.ndarray | None:
        if self._raw:
            return self._raw_rows(page, sample, self.tile_extent(row, column)[0])
        down, across = -(-self.height // self.tile_height), -(-self.width // self.tile_width)
        index = (sample * down + row) * across + column
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not offset or not length:
            return None
        data = _read(page, offset, length)
        return self._decode(data, index, jpegtables=page.jpegtables)[0][0]

    def _raw_rows(self, page: Any, sample: int, rows: range) -> np.ndarray:
        dtype = self._key.dtype.newbyteorder(self._key.parent.byteorder)
        row_bytes = self.width * self._key.shaped[-1] * dtype.itemsize
        offset = page.dataoffsets[0] + (sample * self.height + rows.start) * row_bytes
        data = _read(page, offset, len(rows) * row_bytes)
        return np.frombuffer(data, dtype).reshape(len(rows), self.width, -1)


class _HalvedJpeg(HalvedRaster):
    """JPEG tiles decoded straight to half size, which skips most of the inverse transform."""

    def __init__(self, finer: TiffRaster, page: Any) -> None:
        super().__init__(finer, tile_shape=(finer.tile_height // 2, finer.tile_width // 2))
        self._page = page
        self._across = -(-finer.width // finer.tile_width)
        is_rgb = page.photometric == PHOTOMETRIC.RGB and not page.is_jfif
        tables = page.jpegtables[2:-2] if page.jpegtables else b""
        self._header = b"\xff\xd8" + (_ADOBE_RGB_MARKER if is_rgb else b"") + tables

    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        import cv2

        rows, columns = self.tile_extent(row, column)
        index, page = row * self._across + column, self._page
        # An edge tile's padding would bleed in. Missing and bad tiles also take the long way.
        if rows.stop < self.height and columns.stop < self.width:
            with contextlib.suppress(ValueError, IndexError, OSError, cv2.error):
                data = _read(page, page.dataoffsets[index], page.databytecounts[index])
                if data.startswith(b"\xff\xd8"):
                    stream = np.frombuffer(self._header + data[2:], np.uint8)
                    halved = cv2.IMREAD_REDUCED_COLOR_2 & ~cv2.IMREAD_COLOR_BGR
                    rgb = cv2.imdecode(stream, halved | cv2.IMREAD_COLOR_RGB)
                    if rgb is not None and rgb.shape == (len(rows), len(columns), 3):
                        return rgb
        return super().decode_tile(plane, row, column)


def _is_colour(page: Any) -> bool:
    """Four separate planes are channels, though tifffile writes them as RGBA by default."""
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    return is_rgb and (page.samplesperpixel == 3 or page.shaped[-1] == 4)


def _read(page: Any, offset: int, length: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        if file.closed:
            raise ValueError("the slide is closed")
        file.seek(offset)
        data = file.read(length)
    if len(data) < length:
        raise ValueError("the file ends early")
    return data


def _colour_palette(page: Any) -> np.ndarray | None:
    """The colours of an indexed picture; None for a display ramp, whose indices are intensities."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T
    colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    used = colours[: np.flatnonzero(colours.any(axis=1)).max(initial=1) + 1]
    steps = np.abs(np.diff(used.astype(int), axis=0)).max(axis=1)
    return None if page.parent.is_imagej or np.percentile(steps, 90) <= 8 else colours
