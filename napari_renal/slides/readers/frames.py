"""Microscope files whose libraries hand out one whole frame at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from napari_renal.slides.raster import CachedRaster, Plane, Raster
from napari_renal.slides.source import check_untiled_size


def frame_raster(
    sizes: Mapping[str, int], dtype: Any, read_frame: Callable[[Plane], np.ndarray]
) -> Raster:
    width, height = sizes["X"], sizes["Y"]
    check_untiled_size(width, height)
    lock = threading.Lock()

    def read(plane: Plane, rows: range, columns: range) -> np.ndarray:
        with lock:
            return np.array(read_frame(plane))  # a copy outlives the file's memory map

    rgb = sizes.get("S") == 3
    return CachedRaster(width, height, dtype, read, rgb=rgb, tile_shape=(height, width))
