"""One model at work on one slide: blocks of tiles in, predictions out."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import shapely
from shapely import Geometry

from napari_renal.models import Model
from napari_renal.models.card import Output
from napari_renal.segment.anatomy import keep_inside, keep_on_tissue, keep_outside
from napari_renal.segment.classify import classify
from napari_renal.segment.grid import Window
from napari_renal.segment.ground import find_ground, trimmed
from napari_renal.segment.instances import Instance, find_instances
from napari_renal.segment.parting import parted
from napari_renal.segment.pieces import Pieces
from napari_renal.segment.probabilities import Probabilities
from napari_renal.slides import Region
from napari_renal.study import Origin, Review, SlideObject, SlideStore
from napari_renal.study.shapes import without_holes

_ID_CELL_PX = 512


class Detector:
    def __init__(
        self, model: Model, probabilities: Probabilities, store: SlideStore, tissue: Geometry | None
    ) -> None:
        self._model = model
        self._probabilities = probabilities
        self._grid = probabilities.grid
        self._store = store
        self._tissue = tissue
        self._without_holes = lru_cache(64)(without_holes)  # each tissue piece, for every block
        self._grounds: dict[tuple[Output, Window], list[Instance]] = {}

    def detect(self, area: Geometry) -> list[SlideObject]:
        """The objects that meet `area`, each whole."""
        card, grid = self._probabilities.card, self._grid
        core = grid.window(self._with_holders(area))
        shapely.prepare(area)
        found = []
        for output in card.outputs:
            instances = self._instances(output, core)
            meets = shapely.intersects(area, [instance.geometry for instance in instances])
            objects = self._predictions(
                output, [i for i, m in zip(instances, meets, strict=True) if m]
            )
            if card.classifier and card.classifier.class_name == output.class_name:
                objects = classify(grid.slide, self._model, objects, grid.options.device)
            found += objects
        return found

    def regions(self, pieces: Pieces) -> list[SlideObject]:
        """The objects of a whole_slide model."""
        first, *others = pieces
        if others:
            holders = [item.geometry for item in self._store.objects(classes=[first.inside])]
            pixel_um2 = self._store.require_pixel_size().area_um2
            pieces = parted(shapely.union_all(holders), pieces, pixel_um2)
        return [item for output in pieces for item in self._predictions(output, pieces[output])]

    def _predictions(self, output: Output, instances: Sequence[Instance]) -> list[SlideObject]:
        ids = self._ids(output, [instance.geometry for instance in instances])
        name, origin, review = self._model.name, Origin.MODEL, Review.UNREVIEWED
        return [
            SlideObject(
                instance.geometry,
                output.class_name,
                origin=origin,
                review=review,
                model=name,
                confidence=instance.confidence,
                id=object_id,
            )
            for instance, object_id in zip(instances, ids, strict=True)
        ]

    def _ids(self, output: Output, outlines: list[Geometry]) -> Iterator[str]:
        """Ids follow from the outline, so an object met twice is stored once.

        Neighbours' ids begin alike. Otherwise each block would rewrite pages all over the store's
        index, and saving would slow down as the slide fills.
        """
        prefix = f"{self._grid.slide.fingerprint}/{self._model.name}/{output.class_name}".encode()
        cells = shapely.bounds(outlines).reshape(-1, 4)[:, :2] // (self._grid.scale * _ID_CELL_PX)
        digest = cache(lambda *cell: hashlib.sha256(prefix + repr(cell).encode()).hexdigest()[:6])
        for cell, blob in zip(cells.tolist(), shapely.to_wkb(outlines), strict=True):
            own = hashlib.sha256(prefix + blob).hexdigest()
            yield f"{digest(*cell)}{own[:2]}-{own[2:6]}-5{own[6:9]}-8{own[9:12]}-{own[12:24]}"

    def _with_holders(self, area: Geometry) -> Region:
        """An area within a stored object may see only its hole, so take in the whole object."""
        region, classes = Region.from_bounds(*area.bounds), self._model.card.classes
        size_px = max(region.width, region.height)
        large = self._store.outlines(region, classes=classes, min_size_px=size_px).geometries
        holders = large[shapely.covers(large, area)]
        return Region.from_bounds(*shapely.total_bounds([area, *holders]).tolist())

    def _instances(self, output: Output, core: Window) -> list[Instance]:
        if output.is_ground:
            tiles = list(core.padded(1).clipped(self._grid.whole).cells(self._probabilities.step))
            for tile in tiles:  # the blocks round a tile all ask for it
                if (output, tile) not in self._grounds:
                    self._grounds[output, tile] = self._ground(output, tile)
            return [part for tile in tiles for part in self._grounds[output, tile]]
        instances = find_instances(self._probabilities, output, core)
        if self._tissue is not None:
            instances = keep_on_tissue(instances, self._tissue)
        if output.inside:
            holders = self._outlines(output.inside, instances)
            if output.fill_holes:  # a wide lumen is a hole in the tissue, but part of its artery
                holders = list(map(self._without_holes, holders))
            instances = keep_inside(instances, holders)
        for class_name in output.outside:
            instances = keep_outside(instances, self._outlines(class_name, instances))
        return instances

    def _ground(self, output: Output, tile: Window) -> list[Instance]:
        if not self._probabilities.passes(tile):
            return []
        place = self._grid.region(tile)
        holders = self._outlines_in(output.inside, place) if output.inside else None
        if (stretch := find_ground(self._probabilities, output, tile, holders)) is None:
            return []
        others = [o for name in output.outside for o in self._outlines(name, [stretch])]
        min_px2 = output.min_area_um2 / self._store.require_pixel_size().area_um2
        return trimmed(stretch, holders, others, min_px2)

    def _outlines(self, class_name: str, near: Sequence[Instance]) -> list[Geometry]:
        if not near:
            return []
        bounds = shapely.total_bounds([instance.geometry for instance in near]).tolist()
        return self._outlines_in(class_name, Region.from_bounds(*bounds))

    def _outlines_in(self, class_name: str, region: Region) -> list[Geometry]:
        """This model's own of that class, or else the study's."""
        card = self._probabilities.card
        if class_name in card.classes:
            window = self._grid.window(region)
            return [i.geometry for i in self._instances(card.output(class_name), window)]
        stored = self._store.objects(region, classes=[class_name])
        return [item.geometry for item in stored if item.geometry.area > 0]
