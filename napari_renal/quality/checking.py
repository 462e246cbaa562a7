"""Looking at each patch of a slide's tissue once, and storing what it shows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import UnreadableRegionError
from napari_renal.progress import Progress
from napari_renal.quality.patches import PATCH_PX, PATCH_UM, blur_um, method, network_scores
from napari_renal.slides import Modality, Region, Slide
from napari_renal.study import SlideStore
from napari_renal.study.checks import Patch
from napari_renal.study.classes import TISSUE

STAGE = "quality checks"
_BLOCK = 8  # patches along each side of what is read at once
_BLOCKS_PER_SAVE = 16


def check_patches(
    slide: Slide, store: SlideStore, area: Geometry, *, threads: int = 1
) -> Iterator[Progress]:
    """Check the tissue in `area` that has not been checked. Stop iterating to cancel."""
    if slide.modality is not Modality.BRIGHTFIELD:
        return
    size = store.require_pixel_size()
    width, height = PATCH_UM / size.x_um, PATCH_UM / size.y_um
    store.checks.regrid(width, height)
    done = store.checks.done(method())
    blocks = defaultdict(list)
    for column, row in _cells(store, area, width, height):
        if (column, row) not in done:
            blocks[column // _BLOCK, row // _BLOCK].append(Patch(column, row, width, height))
    pending = list(blocks.values())
    for start in range(0, len(pending), _BLOCKS_PER_SAVE):
        if start:
            yield Progress(STAGE, start, len(pending))
        some = pending[start : start + _BLOCKS_PER_SAVE]
        with ThreadPoolExecutor(threads) as pool:
            scored = [patch for own in pool.map(partial(_scored, slide), some) for patch in own]
        if scored:
            store.checks.save(method(), scored)


def _cells(store: SlideStore, area: Geometry, width: float, height: float) -> list[list[int]]:
    left, top, right, bottom = np.divide(area.bounds, (width, height) * 2)
    columns, rows = np.mgrid[int(left) : math.ceil(right), int(top) : math.ceil(bottom)]
    cells = np.column_stack([columns.ravel(), rows.ravel()])
    boxes = shapely.STRtree(
        shapely.box(*(cells * (width, height)).T, *((cells + 1) * (width, height)).T)
    )
    wanted = boxes.query(area, "intersects")
    if pieces := [item.geometry for item in store.objects(classes=[TISSUE])]:
        wanted = np.intersect1d(wanted, boxes.query(pieces, "intersects")[1])
    return cells[wanted].tolist()


def _scored(slide: Slide, patches: Sequence[Patch]) -> list[Patch]:
    """Those that cannot be read are left for the next run."""
    try:
        pictures = _read(slide, patches)
    except UnreadableRegionError:
        return [p for one in patches for p in _scored(slide, [one])] if len(patches) > 1 else []
    return [
        Patch(*patch[:4], blur_um(pixels), *scores)
        for patch, pixels, scores in zip(patches, pictures, network_scores(pictures), strict=True)
    ]


def _read(slide: Slide, patches: Sequence[Patch]) -> list[np.ndarray]:
    """A patch at the image's edge moves inwards, and an image smaller than a patch is mirrored."""
    step = np.array([patches[0].width_px, patches[0].height_px]) / PATCH_PX
    extent = np.maximum((slide.width, slide.height) // step, 1).astype(int)
    corners = np.array([(patch.column, patch.row) for patch in patches]) * PATCH_PX
    corners = np.maximum(np.minimum(corners, extent - PATCH_PX), 0)
    start, end = corners.min(axis=0), np.minimum(corners.max(axis=0) + PATCH_PX, extent)
    region = Region.from_bounds(*(start * step).tolist(), *(end * step).tolist())
    pixels = slide.read(region, tuple(end - start))
    beside, below = np.maximum(PATCH_PX - extent, 0)
    pixels = np.pad(pixels, ((0, below), (0, beside), (0, 0)), "symmetric")
    return [pixels[y : y + PATCH_PX, x : x + PATCH_PX] for x, y in corners - start]
