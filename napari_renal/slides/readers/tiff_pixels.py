"""The pixels of one TIFF resolution, decoded tile by tile."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from napari_renal.slides.raster import Plane, TiledRaster, full_scale, over_glass, unreadable
from napari_renal.slides.source import check_size, check_untiled_size

_RAW_STRIP_BYTES = 2**20


class TiffRaster(TiledRaster):
    """`pages` run through `page_axes`, the axes that no single page holds, in row-major order."""

    def __init__(
        self, pages: Sequence[Any], page_axes: Mapping[str, int], *, downsample: float = 1
    ) -> None:
        self._pages, self._page_axes, self._downsample = pages, page_axes, downsample
        self._key = key = pages[0].keyframe
        check_size(key.imagewidth, key.imagelength)
        self._lock = threading.Lock()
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
        colour = key.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and key.samplesperpixel > 2
        rgb = colour or self._palette is not None
        dtype = np.uint8 if self._palette is not None or key.dtype == bool else key.dtype
        super().__init__(key.imagewidth, key.imagelength, dtype, rgb=rgb, tile_shape=shape)
        self.samples = 1 if rgb else key.samplesperpixel
        self._decode = key.decode

    def decode_tile(self, plane: Plane, row: int, column: int) -> np.ndarray:
        rows, columns = self.tile_extent(row, column)
        try:
            pixels = self._samples(plane, row, column)
            if pixels is None:
                return self.blank(len(rows), len(columns))
            if pixels.shape[0] < len(rows) or pixels.shape[1] < len(columns):
                raise ValueError("the tile is too small")
        except (ValueError, RuntimeError, IndexError, OSError) as error:
            x, y = (round(span.start * self._downsample) for span in (columns, rows))
            raise unreadable(x, y) from error
        if self._palette is not None:
            return self._palette[pixels[..., 0]]
        if self.rgb:
            return over_glass(pixels) if self._has_alpha(pixels) else pixels[..., :3]
        if self._key.photometric == PHOTOMETRIC.MINISWHITE and self.dtype.kind == "u":
            return self.dtype.type(full_scale(self.dtype)) - pixels[..., 0]
        return pixels[..., 0]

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
        with self._lock, self._key.parent.filehandle.lock:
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


def _read(page: Any, offset: int, length: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        if file.closed:  # a companion file of a multi-file OME-TIFF
            file.open()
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
