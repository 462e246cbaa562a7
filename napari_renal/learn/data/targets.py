"""What a person's work says about each pixel: the channels that it may belong to."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.exchange.rasterising import rasterise as pixels_of
from napari_renal.learn.data.examples import UNLABELLED, bits, deep_rims, grown, rims
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.data.marks import Mark
from napari_renal.models.card import BORDER, Card
from napari_renal.segment.grid import Grid, Window
from napari_renal.study import SlideObject

_MARK_PX = 1.5
_EDGE_PX = 2  # an outline also says that what lies just outside it is not that object


class ClassLabels:
    """All that one image says about one class."""

    def __init__(self, image: LabelledImage, class_name: str) -> None:
        self.area: Geometry = image.complete.get(class_name, shapely.Polygon())
        self.objects = [item for item in image.objects if item.class_name == class_name]
        self._objects = shapely.STRtree([item.geometry for item in self.objects])
        # A prediction that was merged or drawn anew had a wrong outline, but was something.
        self.rejected = [
            item
            for item in image.rejected
            if item.class_name == class_name
            and item.geometry.area > 0
            and self.covered_share(item.geometry) < 0.1
        ]
        self._rejected = shapely.STRtree([item.geometry for item in self.rejected])
        self.marks = [mark for mark in image.marks if mark.class_name == class_name]
        self._marks = shapely.STRtree([mark.geometry for mark in self.marks])
        shapely.prepare(self.area)

    @property
    def geometries(self) -> list[Geometry]:
        """Everywhere that something is known."""
        items: Sequence[SlideObject | Mark] = (*self.objects, *self.rejected, *self.marks)
        return [*shapely.get_parts(self.area), *(item.geometry for item in items)]

    def covered_share(self, shape: Geometry) -> float:
        """How much of `shape` lies in vouched objects."""
        near = self._objects.geometries[self._objects.query(shape)]
        return float(shapely.area(shapely.intersection(shape, near)).sum() / shape.area)

    def marked(self, grid: Grid, window: Window, *, is_in: bool) -> np.ndarray:
        """The pixels under the marks that say that they are of the class, or that they are not."""
        near = (self.marks[index] for index in self._marks.query(grid.box(window)))
        places = [mark.geometry for mark in near if mark.is_in is is_in]
        radius = _MARK_PX * grid.scale.mean()
        return rasterise([p if p.area else p.buffer(radius) for p in places], grid, window) > 0

    def near(self, box: Geometry) -> tuple[list[SlideObject], list[SlideObject]]:
        """The vouched and the rejected objects there, in their stored order."""
        return (
            [self.objects[i] for i in np.sort(self._objects.query(box))],
            [self.rejected[i] for i in np.sort(self._rejected.query(box))],
        )


def class_labels(image: LabelledImage, card: Card) -> dict[str, ClassLabels]:
    return {name: ClassLabels(image, name) for name in card.classes}


def permitted(card: Card, labels: dict[str, ClassLabels], grid: Grid, window: Window) -> np.ndarray:
    """Each pixel's bit mask. Where nothing is known, or classes disagree, it is unlabelled."""
    everything = np.uint32(bits(card.channels, *card.channels))
    allowed = np.full(window.shape, everything)
    rim, may_be_rim = np.zeros((2, *window.shape), bool)
    for output in card.outputs:
        known = labels[output.class_name]
        objects, rejected = known.near(grid.box(window))
        instances = rasterise([item.geometry for item in objects], grid, window)
        inside = instances > 0
        absent = rasterise([known.area, *(item.geometry for item in rejected)], grid, window) > 0
        alone = ~shapely.intersects(known.area, [item.geometry for item in objects])
        edge = grown(np.r_[False, alone][instances], output.border_px or _EDGE_PX)
        own = np.uint32(bits(card.channels, *output.channels))
        allowed[inside] &= own
        absent |= known.marked(grid, window, is_in=False)
        edging = np.uint32(bits(card.channels, BORDER) if output.border_px else 0)
        allowed[known.marked(grid, window, is_in=True) & ~inside] &= own | edging
        allowed[(absent | edge) & ~inside] &= ~own
        if output.border_px:
            deep = output.deep_rim_px
            rim |= deep_rims(instances, deep) if deep else rims(instances, output.border_px)
            may_be_rim |= ~absent & ~inside
    if any(output.border_px for output in card.outputs):
        border = np.uint32(bits(card.channels, BORDER))
        allowed[~may_be_rim] &= ~border
        allowed[rim] = border
    allowed[allowed == everything] = UNLABELLED
    return allowed


def rasterise(shapes: Sequence[Geometry], grid: Grid, window: Window) -> np.ndarray:
    """For each pixel centre, one more than the index of the shape that holds it, or 0."""
    return pixels_of(shapes, grid.region(window), window.shape)
