"""Reading the XML of Aperio ImageScope and of ASAP, one element at a time."""

import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.exchange.readers import limits
from napari_renal.exchange.readers.annotations import (
    Annotation,
    AnnotationFile,
    ellipse,
    line,
    packed_color,
    polygon,
    vertices,
)

Attributes = dict[str, str]

_IMAGESCOPE_KINDS = {"1": "rectangle", "2": "ellipse", "3": "line", "4": "line", "5": "pointset"}
_ASAP_KINDS = {"dot": "pointset", "pointset": "pointset", "measurement": "line"}
_DEFAULT_NAMES = re.compile(r"description|none|(layer|annotation) ?\d+|", re.IGNORECASE)
_CHUNK_BYTES = 2**20
_MAX_TAG_BYTES = 4 * _CHUNK_BYTES


@dataclass(slots=True)
class _Drawing:
    """An ImageScope Region or an ASAP Annotation."""

    attributes: Attributes
    numbers: array = field(default_factory=lambda: array("d"))  # x, y and order of each vertex

    def outline(self, kind: str | None) -> Geometry:
        if not self.numbers:
            return shapely.Polygon()
        table = np.reshape(self.numbers, (-1, 3))
        points = vertices(table[np.argsort(table[:, 2], kind="stable")])
        corners = (*points.min(axis=0), *points.max(axis=0))
        if kind == "ellipse":
            return ellipse(*corners)
        if kind == "rectangle" and len(points) == 2:
            return shapely.box(*corners)
        if kind == "pointset" and len(points) > 1:
            return shapely.multipoints(points)
        return line(points) if kind == "line" or len(points) < 3 else polygon([points])


def read_xml(path: Path, *, slide_mpp: float | None = None) -> AnnotationFile:
    reader = _Reader(slide_mpp)
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            parser.Parse(chunk)
            limits.check(file.tell() - parser.CurrentByteIndex, _MAX_TAG_BYTES, "bytes in one tag")
    parser.Parse(b"", True)
    return reader.found


def _refuse_doctype(*_: object) -> None:
    # Entities, which can expand without end or read other files, need a DOCTYPE.
    raise ValueError("it has a DOCTYPE, which neither ImageScope nor ASAP writes")


class _Reader:
    def __init__(self, slide_mpp: float | None) -> None:
        self.found = AnnotationFile()
        self._slide_mpp = slide_mpp
        self._tags: list[str] = []
        self._layer: Attributes = {}
        self._drawings: list[_Drawing] = []
        self._drawing_count = self._vertex_count = 0

    def start(self, tag: str, attributes: Attributes) -> None:
        self._tags.append(tag.lower())
        limits.check(len(self._tags), limits.MAX_NESTING, "levels of nesting")
        attributes = {key.lower(): value.strip() for key, value in attributes.items()}
        match self._tags:
            case ["annotations"]:
                self._compare_pixel_size(attributes.get("micronsperpixel"))
            case [root] if root != "asap_annotations":
                raise ValueError("it is XML, but not from ImageScope or ASAP")
            case ["annotations", "annotation"]:
                self._layer = attributes
            case ["annotations", "annotation", "attributes", "attribute"]:
                for text in filter(_is_chosen, (attributes.get("name"), attributes.get("value"))):
                    self._layer.setdefault("attribute", str(text))
            case ["annotations", "annotation", *_, "region"] | [_, "annotations", "annotation"]:
                self._drawing_count += 1
                limits.check(self._drawing_count, limits.MAX_OBJECTS, "objects")
                self._drawings.append(_Drawing(attributes))
            case [*_, "vertex" | "v" | "coordinate"] if self._drawings:
                self._add_vertex(attributes)

    def end(self, _tag: str) -> None:
        if self._tags == ["annotations", "annotation"]:
            self._finish_layer()
        elif self._tags == ["asap_annotations", "annotations", "annotation"]:
            self._finish_asap(self._drawings.pop())
        self._tags.pop()

    def _add_vertex(self, attributes: Attributes) -> None:
        if "x" not in attributes or "y" not in attributes:
            raise ValueError("a vertex has no X or no Y")
        numbers = self._drawings[-1].numbers
        numbers.extend(_number(attributes.get(key, "0")) for key in ("x", "y", "order"))
        self._vertex_count += 1
        limits.check(len(numbers) / 3, limits.MAX_OUTLINE_VERTICES, "vertices in one outline")
        limits.check(self._vertex_count, limits.MAX_VERTICES, "vertices")

    def _finish_asap(self, drawing: _Drawing) -> None:
        attributes = drawing.attributes
        kind = attributes.get("type", "").lower()
        group, name, color = (attributes.get(key, "") for key in ("partofgroup", "name", "color"))
        if kind == "spline":
            self.found.remarks["Splines kept as polygons through their control points"] += 1
        self.found.add(
            Annotation(
                drawing.outline(_ASAP_KINDS.get(kind, kind)),
                None if group.lower() in ("", "none") else group,
                name=name if _is_chosen(name) else None,
                color=color if re.fullmatch(r"#[0-9a-fA-F]{6}", color) else None,
            )
        )

    def _finish_layer(self) -> None:
        layer, drawings, self._drawings = self._layer, self._drawings, []
        label = next(filter(_is_chosen, (layer.get("name"), layer.get("attribute"))), None)
        # Layers with no name are told apart by number, so that each can be mapped to a class.
        label = label or f"Layer {layer.get('id', '')}".strip()
        color = None
        if (packed := layer.get("linecolor", "")).isdecimal():  # blue, green, red
            color = packed_color(int.from_bytes((int(packed) & 0xFFFFFF).to_bytes(3, "little")))
        regions: list[Annotation] = []
        holes: list[Geometry] = []
        for drawing in drawings:
            outline = drawing.outline(_IMAGESCOPE_KINDS.get(drawing.attributes.get("type", "")))
            outline = self.found.repaired(outline)
            if drawing.attributes.get("negativeroa", "").lower() in ("1", "true"):
                holes.append(outline)
            else:
                name = drawing.attributes.get("text") or None
                regions.append(Annotation(outline, label, name=name, color=color))
        self._cut(holes, regions)
        for region in regions:
            self.found.add(region)

    def _cut(self, holes: list[Geometry], regions: list[Annotation]) -> None:
        """Negative regions are holes in the layer's regions, but not in islands inside them."""
        tree = shapely.STRtree([region.geometry for region in regions])
        for hole in holes:
            around = [regions[index] for index in tree.query(hole, predicate="intersects")]
            around = [r for r in around if r.geometry.area and not hole.covers(r.geometry)]
            if not around:
                self.found.remarks["Left out, as a negative region in no other region"] += 1
            for region in around:
                region.geometry = region.geometry.difference(hole)

    def _compare_pixel_size(self, text: str | None) -> None:
        file_mpp = _number(text) if text else 0
        if file_mpp > 0 and self._slide_mpp and abs(file_mpp / self._slide_mpp - 1) > 0.05:
            self.found.warnings.append(
                f"The file was drawn at {file_mpp:g} µm/px and this slide has "
                f"{self._slide_mpp:g} µm/px. It may belong to another slide."
            )


def _is_chosen(name: str | None) -> bool:
    return not _DEFAULT_NAMES.fullmatch(name or "")


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))  # both programs follow the computer's locale
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None
