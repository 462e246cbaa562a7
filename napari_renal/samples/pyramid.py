"""Writing a picture that does not fit in memory as a pyramidal TIFF."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile

from napari_renal.files import atomic_file
from napari_renal.slides.geometry import Region

_TILE = 512
_STEP = 4


def write_pyramid(
    path: Path, render: Callable[[Region], np.ndarray], width: int, height: int, mpp: float
) -> None:
    """`render` gives the RGB pixels of a region, which may overhang the picture."""
    with (
        atomic_file(path) as scratch,
        tifffile.TiffWriter(scratch, bigtiff=width * height > 2**32) as tiff,
        tempfile.TemporaryFile(dir=scratch.parent) as spill,
    ):
        level = 0
        while True:
            # Each tile is reduced into a scratch file as it passes; that file is the next level.
            rows, columns = -(-height // _TILE), -(-width // _TILE)
            shape = (rows * _TILE // _STEP, columns * _TILE // _STEP, 3)
            reduced = np.memmap(spill, np.uint8, "r+", spill.seek(0, 2), shape)
            tiff.write(
                _tiles(render, rows, columns, reduced),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 88},
                resolution=(1e4 / (mpp * _STEP**level),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(level > 0),
                description="Synthetic kidney made by napari-renal",
                metadata=None,
                maxworkers=1,
            )
            if max(width, height) <= 2 * _TILE or min(width, height) < _STEP:
                return
            render, level = _cropper(reduced), level + 1
            width, height = width // _STEP, height // _STEP


def _tiles(
    render: Callable[[Region], np.ndarray], rows: int, columns: int, reduced: np.ndarray
) -> Iterator[np.ndarray]:
    side = _TILE // _STEP
    for row, column in np.ndindex(rows, columns):
        tile = render(Region(column * _TILE, row * _TILE, _TILE, _TILE))
        small = cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA)
        reduced[row * side : (row + 1) * side, column * side : (column + 1) * side] = small
        yield tile


def _cropper(pixels: np.ndarray) -> Callable[[Region], np.ndarray]:
    def crop(region: Region) -> np.ndarray:
        part = pixels[int(region.y) : int(region.bottom), int(region.x) : int(region.right)]
        return np.pad(
            part, ((0, _TILE - part.shape[0]), (0, _TILE - part.shape[1]), (0, 0)), "edge"
        )

    return crop
