"""A slide: any region of an image, at any scale, whatever the file format."""

from __future__ import annotations

import hashlib
import math
import os
import re
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_renal.errors import SlideError
from napari_renal.slides.calibration import entered_pixel_size
from napari_renal.slides.channels import Channel, Channels, Colour
from napari_renal.slides.fingerprint import file_digest
from napari_renal.slides.geometry import PixelSize, Region
from napari_renal.slides.images import WHOLE_FILE, Image, address
from napari_renal.slides.levels import Level, level_for, resample, stored_levels
from napari_renal.slides.modality import Modality
from napari_renal.slides.pyramid import channel_array, colour_array, display_levels, forget_arrays
from napari_renal.slides.raster import GLASS, ArrayRaster
from napari_renal.slides.source import MAX_UNTILED_PX, Source


def name_of_file(path: Path) -> str:
    stem = os.fsencode(path.stem).decode(errors="replace")  # old archives hold Latin-1 names
    return re.sub(r"\.ome$", "", stem, flags=re.IGNORECASE)


class Slide:
    """An open image; see `open_slide`. Several threads may read it at once."""

    def __init__(
        self, path: Path, source: Source, *, modality: Modality | None = None, chosen: bool = False
    ) -> None:
        self.path = path
        self.images = tuple(source.images) if len(source.images) > 1 else ()
        self.image = source.image if self.images else None
        self.was_chosen = chosen  # among the images, rather than taken for the main one
        self.name = name_of_file(path)
        self.notes = tuple(source.notes)
        if self.image and (chosen or self.image.place):
            self.name += f" #{self.image.number}"
        if self.image and not chosen:
            count, other = len(self.images), 1 if self.image.number > 1 else 2
            self.notes += (
                f"This is image #{self.image.number} of the {count} in the file. Each of the "
                f"others can be opened as a slide of its own, such as {path.name}#{other}.",
            )
        self.glass_centre_px = source.glass_centre_px
        self.format = source.format
        self.levels = stored_levels(source.rasters)
        self.width, self.height = self.levels[0].width, self.levels[0].height
        self.region = Region(0, 0, self.width, self.height)
        self.depth = source.depth
        self.bounds = source.bounds
        self.file_pixel_size = source.pixel_size
        self.pixel_size: PixelSize | None = source.pixel_size
        self._source = source
        self._channels = Channels(source, modality)
        self._array_names: set[str] = set()
        self._closed = False

    @property
    def modality(self) -> Modality:
        return self._channels.modality

    def set_modality(self, modality: Modality | None) -> None:
        """Overrule what the file suggests; with None, go by the file again."""
        self._channels = Channels(self._source, modality)

    @property
    def channels_in_use(self) -> int:
        """Their number, less the empty colours of an RGB picture, which come last."""
        return self._channels.in_use

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(channel.name for channel in self._channels.all)

    @property
    def channel_colours(self) -> tuple[Colour, ...]:
        """The red, green and blue, from 0 to 1, in which each channel is shown."""
        return tuple(channel.colour for channel in self._channels.all)

    @property
    def display_ranges(self) -> tuple[tuple[float, float], ...]:
        """The intensities at which each fluorescence channel is shown black and brightest."""
        return self._channels.display_ranges

    @property
    def address(self) -> Path:
        """The path that opens this same image again."""
        if not (self.images and self.was_chosen):
            return self.path
        return address(self.path, self.image.number if self.image else WHOLE_FILE)

    @property
    def scenes(self) -> tuple[Image, ...]:
        """Those that lie side by side on this slide, if it is a whole file of several."""
        return () if self.image else tuple(each for each in self.images if not each.is_twin)

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copied, moved or renamed slide; different for another slide."""
        if self._source.is_whole_file or self.image is None:
            return self.file_fingerprint
        numbered = f"{self.file_fingerprint}#{self.image.number}"
        return hashlib.sha256(numbered.encode()).hexdigest()[:32]

    @cached_property
    def file_fingerprint(self) -> str:
        identity = self._source.identity
        return hashlib.sha256(identity() if identity else file_digest(self.path)).hexdigest()[:32]

    def read(self, region: Region, size: tuple[int, int]) -> np.ndarray:
        """The region as uint8 RGB of `size` (width, height). Beyond the slide lies background.

        Fluorescence comes as a rendering for display; measure it with `read_channel`.
        """
        shape = *self._checked_shape(region, size), 3
        if self.modality is Modality.BRIGHTFIELD:
            pixels, read = np.full(shape, GLASS, np.uint8), self._channels.colours
        else:
            pixels, read = np.zeros(shape, np.uint8), self._channels.rendering
        resample(self.levels, region, self.region, pixels, read)
        return pixels

    def read_channel(
        self, region: Region, size: tuple[int, int], *, channel: int = 0, z: int | None = None
    ) -> np.ndarray:
        """One channel's intensities as float32; with `z` None, their maximum over the planes."""
        read = partial(self._channels.intensities, channel=self._channel(channel, z), z=z)
        values = np.zeros(self._checked_shape(region, size), np.float32)
        resample(self.levels, region, self.region, values, lambda *at: read(*at).astype(np.float32))
        return values

    def thumbnail(self, max_side: int) -> np.ndarray:
        """The whole slide as RGB, reduced if need be so that no side exceeds `max_side`."""
        scale = min(1, max_side / max(self.width, self.height))
        size = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        return self.read(self.region, size)

    def pyramid(self) -> list[Any]:
        """Dask arrays, finest first: (H, W, 3) for bright-field, (C, Z, H, W) for fluorescence."""
        arrays = [self._lazy_array(level) for level in display_levels(self.levels)]
        self._array_names.update(array.name for array in arrays)
        return arrays

    def forget_coarser(self, downsample: float) -> None:
        """Free the remembered pixels of the levels that are too coarse for that reduction."""
        used = level_for(self.levels, downsample)
        used.raster.forget(only_halved=True)
        for level in self.levels:
            if level.downsample > used.downsample:
                level.raster.forget()

    def close(self) -> None:
        self._closed = True
        self._source.close()
        forget_arrays(self._array_names)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Slide {self.name!r}, {self.width} × {self.height} px>"

    def _lazy_array(self, level: Level) -> Any:
        channels = self._channels
        if self.modality is Modality.BRIGHTFIELD:
            return colour_array(level, partial(channels.colours, level.raster))

        def read(index: int, z: int, rows: range, columns: range) -> np.ndarray:
            channel = channels.all[index]
            return channels.intensities(level.raster, rows, columns, channel=channel, z=z)

        planes = len(channels.all), self.depth
        return channel_array(level, planes, self.levels[0].raster.dtype, read)

    def _checked_shape(self, region: Region, size: tuple[int, int]) -> tuple[int, int]:
        if self._closed:
            raise SlideError(f"{self.name} has been closed. Open it again to read it.")
        width, height = int(size[0]), int(size[1])
        if not all(map(math.isfinite, region.bounds)) or min(region.width, region.height) <= 0:
            raise SlideError(f"{region} cannot be read. Give a positive width and height.")
        if min(width, height) < 1 or width * height > MAX_UNTILED_PX:
            raise SlideError(
                f"A picture of {width:,} × {height:,} pixels cannot be made. "
                f"Ask for between one pixel and {MAX_UNTILED_PX // 10**6} megapixels at a time."
            )
        return height, width

    def _channel(self, index: int, z: int | None) -> Channel:
        if not 0 <= index < len(self.channels):
            known = ", ".join(f"{i} ({name})" for i, name in enumerate(self.channels))
            raise SlideError(f"{self.name} has no channel {index}. Choose from {known}.")
        if z is not None and not 0 <= z < self.depth:
            raise SlideError(f"{self.name} has no z plane {z}. Choose 0 to {self.depth - 1}.")
        return self._channels.all[index]


class ArraySlide(Slide):
    """An image in memory: (H, W, 3) is bright-field; (H, W) and (C, Z, H, W) are fluorescence."""

    def __init__(
        self,
        array: np.ndarray,
        *,
        mpp: float | None = None,
        name: str = "image",
        modality: Modality | None = None,
    ) -> None:
        axes = {2: "YX", 3: "YXS", 4: "CZYX"}.get(array.ndim)
        if axes is None or array.size == 0 or (axes == "YXS" and array.shape[2] not in (3, 4)):
            raise SlideError(
                f"An array of shape {array.shape} is not an image. "
                "Give (height, width), (height, width, 3) or (channels, z, height, width)."
            )
        channels, depth = array.shape[:2] if axes == "CZYX" else (1, 1)
        source = Source(
            "array",
            [ArrayRaster(array, axes)],
            channel_names=[None] * channels,
            depth=depth,
            identity=lambda: str(array.shape).encode() + array.tobytes(),
        )
        usual = Modality.BRIGHTFIELD if axes == "YXS" else Modality.FLUORESCENCE
        super().__init__(Path(name).resolve(), source, modality=Modality(modality or usual))
        self.name = name
        self.pixel_size = None if mpp is None else entered_pixel_size(mpp)
