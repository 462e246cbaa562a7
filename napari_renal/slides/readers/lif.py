"""Leica LIF, through liffile."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from napari_renal.errors import SlideError, import_extra
from napari_renal.slides.calibration import recorded_pixel_size
from napari_renal.slides.raster import Plane
from napari_renal.slides.readers.frames import frame_raster
from napari_renal.slides.source import Source, first_only_notes


def open_source(path: Path) -> Source:
    liffile = import_extra("liffile", extra="microscopy")
    with contextlib.ExitStack() as cleanup:
        file = cleanup.enter_context(liffile.LifFile(path))
        images = [each for each in file.images if not each.is_flim and {"X", "Y"} <= {*each.sizes}]
        if not images:
            raise SlideError("it holds no picture. Export the image from LAS X as a TIFF.")
        image = max(images, key=lambda each: each.sizes["X"] * each.sizes["Y"])
        sizes = image.sizes
        block = image.memory_block
        if block.offset + block.size > path.stat().st_size:
            raise ValueError("pixels lie past the end of the file")

        def read_frame(plane: Plane) -> np.ndarray:
            position = {"C": plane.channel, "Z": plane.z}
            return image.frame(**{axis: position[axis] for axis in position if axis in sizes})

        source = Source(
            "Leica LIF",
            [frame_raster(sizes, image.dtype, read_frame)],
            recorded_pixel_size(_step(image, "X"), _step(image, "Y"), "m", "LIF metadata"),
            channel_names=[None] * sizes.get("C", 1),
            depth=sizes.get("Z", 1),
            notes=first_only_notes(sizes, images=len(images)),
            close=file.close,
        )
        cleanup.pop_all()
        return source


def _step(image: Any, axis: str) -> float | None:
    positions = image.coords.get(axis)
    return None if positions is None else abs(float(positions[1] - positions[0]))
