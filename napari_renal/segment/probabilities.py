"""A model's probabilities over a slide, worked out tile by tile as they are needed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce

import cv2
import numpy as np
import shapely
from cachetools import LRUCache
from shapely import Geometry

from napari_renal.errors import UnreadableRegionError
from napari_renal.models import Model
from napari_renal.models.card import BORDER
from napari_renal.models.devices import choose_device
from napari_renal.models.model import SEGMENTER
from napari_renal.models.runtime import give_way
from napari_renal.segment.grid import Grid, Window
from napari_renal.segment.options import RunOptions
from napari_renal.segment.predictors import load_predictor
from napari_renal.slides import Region, Slide

_CACHE_BYTES = 96 << 20
_GPU_BATCH = 16
Tiles = dict[Window, tuple[Window, np.ndarray]]  # for each tile, the part of it that was worked out


class Probabilities:
    """Bytes from 0 to 255: one plane for each output of the card, then one for the border.

    What lies over a margin away from `gate` may be zero. Use it from one thread, and close it.
    """

    def __init__(
        self, slide: Slide, model: Model, options: RunOptions, gate: Geometry | None = None
    ) -> None:
        self.card = model.card.for_species(options.species)
        self.grid = Grid(slide, self.card.mpp, options)
        self.step = self.card.tile_px - 2 * self.card.margin_px
        self._unreadable: set[Window] = set()
        self._passing: dict[Window, bool] = {}
        self._gate, self._gate_edge = gate, shapely.boundary(gate)
        self._flips = list(itertools.product((1, -1), repeat=2)) if options.tta else [(1, 1)]
        self._predict = load_predictor(model, SEGMENTER, options.device)
        self._batch = 1 if choose_device(options.device) == "cpu" else _GPU_BATCH
        groups = [*(output.channels for output in self.card.outputs), (BORDER,)]
        self._groups = [[i for i, c in enumerate(self.card.channels) if c in g] for g in groups]
        self.tiles_kept = max(64, _CACHE_BYTES // (len(groups) * self.step**2))
        self._tiles: LRUCache[Window, Future[Tiles]] = LRUCache(self.tiles_kept)
        self._pool = ThreadPoolExecutor(options.thread_count, initializer=give_way)
        shapely.prepare(gate)

    def __enter__(self) -> Probabilities:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def request(self, window: Window) -> dict[Window, Future[Tiles]]:
        """Start on the window's tiles in the background."""
        cells = window.clipped(self.grid.whole).cells(self.step)
        wanted = [tile for tile in cells if self.passes(tile)]
        futures = {tile: self._tiles[tile] for tile in wanted if tile in self._tiles}
        missing = [tile for tile in wanted if tile not in futures]
        for start in range(0, len(missing), self._batch):
            batch = missing[start : start + self._batch]
            future = self._pool.submit(self._compute, {tile: self._fitted(tile) for tile in batch})
            for tile in batch:
                futures[tile] = self._tiles[tile] = future
        return futures

    def read(self, window: Window, planes: Iterable[int]) -> np.ndarray:
        planes = list(planes)
        values = np.zeros((len(planes), *window.shape), np.uint8)
        for tile, future in self.request(window).items():
            if tile in (tiles := future.result()):
                known, computed = tiles[tile]
                part = known.clipped(window).clipped(self.grid.whole)
                for row, plane in enumerate(planes if min(part.shape) > 0 else ()):
                    values[row, *part.within(window)] = computed[plane, *part.within(known)]
        return values

    def occupied(self, window: Window, plane: int, level: int) -> Window | None:
        """The part of `window` beyond which the plane is nowhere above `level`."""
        boxes = []
        for tile, future in self.request(window).items():
            if tile in (tiles := future.result()):
                known, computed = tiles[tile]
                part = known.clipped(window).clipped(self.grid.whole)
                if min(part.shape) > 0:
                    above = computed[plane, *part.within(known)] > level
                    x, y, width, height = cv2.boundingRect(above.view(np.uint8))
                    left, top = part.left + x, part.top + y
                    boxes += [(left, top, left + width, top + height)] * (width > 0)
        if not boxes:
            return None
        return Window(*np.min(boxes, axis=0)[:2].tolist(), *np.max(boxes, axis=0)[2:].tolist())

    def passes(self, window: Window) -> bool:
        if window not in self._passing:
            self._passing[window] = self._gate is None or self._gate.intersects(
                self.grid.box(window)
            )
        return self._passing[window]

    def unreadable(self, area: Geometry) -> Geometry | None:
        """The part of `area` whose tiles were corrupt, among those read so far."""
        boxes = [self.grid.box(tile) for tile in tuple(self._unreadable)]
        lost = shapely.union_all(boxes).intersection(area)
        return lost if lost.area else None

    def _fitted(self, tile: Window) -> Window:
        """What the network sees of a tile: little more than its tissue, if the core is thin.

        That depends on the tile and the gate alone, so a view still equals a full run.
        """
        margin, stride = self.card.margin_px, 2**self.card.network.depth
        full = tile.padded(margin)
        if self._gate is None or self._batch > 1:  # a batch has one shape
            return full
        # The gate reaches furthest on its own edge or in a corner. That is quicker than cutting it.
        bounds = self.grid.region(tile.padded(1)).bounds
        corners = np.take(bounds, [(0, 1), (0, 3), (2, 1), (2, 3)])
        edge = shapely.get_coordinates(shapely.clip_by_rect(self._gate_edge, *bounds))
        points = np.vstack([edge, corners[shapely.intersects_xy(self._gate, corners)]])
        near = Region.from_bounds(*points.min(axis=0), *points.max(axis=0))
        needed = self.grid.window(near).padded(min(max(margin, stride), 2 * stride))  # of glass
        spare = np.subtract(needed.clipped(full), full) * (1, 1, -1, -1) // stride * stride
        return Window(*(full + spare * (1, 1, -1, -1)).tolist())

    def _compute(self, windows: dict[Window, Window]) -> Tiles:
        """`windows` gives what the network is to see of each tile."""
        images = {}
        for tile, seen in windows.items():
            try:
                image = self.grid.read_mirrored(seen)
            except UnreadableRegionError:
                self._unreadable.add(tile)
                continue
            if (image[0] != image[0, 0]).any() or (image[1:] != image[:-1]).any():
                images[tile] = image  # one flat colour holds nothing, whatever a network says
        if not images:
            return {}
        batch = np.stack(list(images.values()))
        parts = [tile.clipped(windows[tile]) for tile in images]
        core = parts[0].within(windows[next(iter(images))])
        views = (self._predict(batch[:, ::y, ::x])[..., ::y, ::x] for y, x in self._flips)
        values = np.zeros((len(batch), len(self._groups), *parts[0].shape), np.uint8)
        for planes, channels in zip(values, reduce(np.add, views)[..., *core], strict=True):
            for plane, group in zip(planes, self._groups, strict=True):
                if group:
                    total = reduce(np.add, (channels[channel] for channel in group))
                    cv2.convertScaleAbs(total, plane, alpha=255 / len(self._flips))
        return dict(zip(images, zip(parts, values, strict=True), strict=True))


def class_probability(
    slide: Slide, model: Model, class_name: str, region: Region, options: RunOptions | None = None
) -> tuple[np.ndarray, Region]:
    """The probability of one class at the model's pixel size, and the region that it covers."""
    with Probabilities(slide, model, options or RunOptions()) as probabilities:
        window = probabilities.grid.window(region)
        plane = probabilities.read(window, [model.card.classes.index(class_name)])[0]
        return plane / np.float32(255), probabilities.grid.region(window)
