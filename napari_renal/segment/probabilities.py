"""A model's probabilities over a slide, worked out tile by tile as they are needed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import shapely
from cachetools import LRUCache
from shapely import Geometry

from napari_renal.errors import UnreadableRegionError
from napari_renal.models import Model
from napari_renal.models.card import BORDER
from napari_renal.models.devices import choose_device
from napari_renal.models.model import SEGMENTER
from napari_renal.models.runtime import core_count
from napari_renal.segment.grid import Grid, Window
from napari_renal.segment.options import RunOptions
from napari_renal.segment.predictors import load_predictor
from napari_renal.slides import Region, Slide

_CACHE_BYTES = 96 << 20
_MAX_THREADS = 8
_GPU_BATCH = 16
Tiles = dict[Window, np.ndarray]


class Probabilities:
    """Bytes from 0 to 255: one plane for each output of the card, then one for the border.

    Tiles that do not meet `gate` are zero. Use it from one thread, and close it.
    """

    def __init__(
        self, slide: Slide, model: Model, options: RunOptions, gate: Geometry | None = None
    ) -> None:
        self.card = model.card.for_species(options.species)
        self.grid = Grid(slide, self.card.mpp, options)
        self.step = self.card.tile_px - 2 * self.card.margin_px
        self._unreadable: set[Window] = set()
        self._gate = gate
        self._flips = list(itertools.product((1, -1), repeat=2)) if options.tta else [(1, 1)]
        self._predict = load_predictor(model, SEGMENTER, options.device)
        self._batch = 1 if choose_device(options.device) == "cpu" else _GPU_BATCH
        groups = [*(output.channels for output in self.card.outputs), (BORDER,)]
        self._groups = [[i for i, c in enumerate(self.card.channels) if c in g] for g in groups]
        tiles_kept = max(64, _CACHE_BYTES // (len(groups) * self.step**2))
        self._tiles: LRUCache[Window, Future[Tiles]] = LRUCache(tiles_kept)
        self._pool = ThreadPoolExecutor(options.threads or min(core_count(), _MAX_THREADS))
        shapely.prepare(gate)

    def __enter__(self) -> Probabilities:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def request(self, window: Window) -> dict[Window, Future[Tiles]]:
        """Start on the window's tiles in the background."""
        cells = window.clipped(self.grid.whole).cells(self.step)
        wanted = [tile for tile in cells if tile in self._tiles or self.passes(tile)]
        futures = {tile: self._tiles[tile] for tile in wanted if tile in self._tiles}
        missing = [tile for tile in wanted if tile not in futures]
        for start in range(0, len(missing), self._batch):
            batch = missing[start : start + self._batch]
            future = self._pool.submit(self._compute, batch)
            for tile in batch:
                futures[tile] = self._tiles[tile] = future
        return futures

    def read(self, window: Window, planes: Iterable[int]) -> np.ndarray:
        planes = list(planes)
        values = np.zeros((len(planes), *window.shape), np.uint8)
        for tile, future in self.request(window).items():
            if (computed := future.result().get(tile)) is not None:
                part = tile.clipped(window).clipped(self.grid.whole)
                for row, plane in enumerate(planes):
                    values[row, *part.within(window)] = computed[plane, *part.within(tile)]
        return values

    def passes(self, window: Window) -> bool:
        return self._gate is None or self._gate.intersects(self.grid.box(window))

    def unreadable(self, area: Geometry) -> Geometry | None:
        """The part of `area` whose tiles were corrupt, among those read so far."""
        boxes = [self.grid.box(tile) for tile in tuple(self._unreadable)]
        lost = shapely.union_all(boxes).intersection(area)
        return lost if lost.area else None

    def _compute(self, tiles: list[Window]) -> Tiles:
        margin, images = self.card.margin_px, {}
        for tile in tiles:
            try:
                image = self.grid.read_mirrored(tile.padded(margin))
            except UnreadableRegionError:
                self._unreadable.add(tile)
                continue
            if (image[1:] != image[:-1]).any() or (image[0] != image[0, 0]).any():
                images[tile] = image  # one flat colour holds nothing, whatever a network says
        if not images:
            return {}
        batch = np.stack(list(images.values()))
        core = slice(margin, margin + self.step)
        planes = np.zeros((len(batch), len(self._groups), self.step, self.step), np.float32)
        for y, x in self._flips:
            channels = self._predict(batch[:, ::y, ::x])[..., ::y, ::x][..., core, core]
            for plane, group in enumerate(self._groups):
                for channel in group:
                    planes[:, plane] += channels[:, channel]
        planes *= 255 / len(self._flips)
        return dict(zip(images, np.rint(planes, out=planes).astype(np.uint8), strict=True))


def class_probability(
    slide: Slide, model: Model, class_name: str, region: Region, options: RunOptions | None = None
) -> tuple[np.ndarray, Region]:
    """The probability of one class at the model's pixel size, and the region that it covers."""
    with Probabilities(slide, model, options or RunOptions()) as probabilities:
        window = probabilities.grid.window(region)
        plane = probabilities.read(window, [model.card.classes.index(class_name)])[0]
        return plane / np.float32(255), probabilities.grid.region(window)
