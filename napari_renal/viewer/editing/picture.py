"""Drawing a slide's objects for one view, at the screen's resolution. Free of Qt and napari.

The cost depends on the view alone: a class that would crowd it is left out, and is named in
`Picture.crowded` so that the user can be told.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import shapely

from napari_renal.report.outlines import Sheet
from napari_renal.slides import Region
from napari_renal.study import Review, SlideStore, Verdict, Vocabulary
from napari_renal.study.blinding import own_findings
from napari_renal.study.classes import GLOMERULUS, SLIT_DIAPHRAGM, TISSUE, TUFT
from napari_renal.study.findings import Findings, standing
from napari_renal.study.store import Outlines

_FEW = 1_500  # up to this many objects of a class are drawn however small they are
_MOST = 6_000
_MOST_NUMBERED = 150
_SPECK_PX = 4
_SMALL_PX = 28
_SMALLEST_TUFT_PX = 36  # below it, a tuft would only hide the colour of its glomerulus
_NUMBER_REACH_PX = 28
_FILL_ALPHA = 100
_SLIT_ALPHA = 60
_EXCLUDED = "#555555"
_NO_VALUE = "#bbbbbb"
_REVIEWED_GROUND = "#56B4E9"
CASING = "#FFFFFF"  # round a finding's colour, which may be as dark as a silver stain


@dataclass(frozen=True, slots=True)
class Style:
    vocabulary: Vocabulary
    hidden: frozenset[str | None] = frozenset()
    filled: bool = False
    working_class: str | None = None  # its reviewed ground and its scribbles are shown
    object_colors: Mapping[str, str] | None = None
    blind_reader: str | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)

    def color(self, class_name: str | None, findings: Findings = ()) -> str:
        if self.blind_reader is not None:
            class_name = self.vocabulary.kind(class_name)
        return self.finding_color(class_name, findings) or self.vocabulary.record(class_name).color

    def finding_color(self, class_name: str | None, findings: Findings) -> str | None:
        """That of the first finding that is present, in the class's order."""
        if self.blind_reader is not None:
            findings = own_findings(findings, self.blind_reader)
        if names := {f.name for f in findings if f.verdict is Verdict.PRESENT}:
            for kind in self.vocabulary.record(class_name).findings:
                call = standing(findings, kind.name) if kind.name in names else None
                if call and call.verdict is Verdict.PRESENT:
                    return kind.color
        return None

    def is_checked(self, review: str, findings: Findings) -> bool:
        if self.blind_reader is None:
            return review != Review.UNREVIEWED
        return bool(own_findings(findings, self.blind_reader))


@dataclass(slots=True)
class Picture:
    store: SlideStore
    style: Style
    sheet: Sheet
    crowded: list[str | None] = field(default_factory=list)

    @classmethod
    def of(
        cls, store: SlideStore, style: Style, region: Region, step_px: float, pixel_ratio: float = 1
    ) -> Picture:
        shape = [max(1, math.ceil(side / step_px)) for side in (region.height, region.width)]
        sheet = Sheet(region.x, region.y, step_px, np.zeros((*shape, 4), np.uint8), pixel_ratio)
        picture = cls(store, style, sheet)
        picture._draw(sheet)
        return picture

    def redraw(self, changed: Region) -> None:
        """Draw again just the part that an edit changed."""
        sheet = self.sheet
        part = changed.padded(_reach_px(sheet)).intersection(sheet.region)
        if part is None:
            return
        corners = (np.reshape(part.bounds, (2, 2)) - (sheet.x, sheet.y)) / sheet.step_px
        (left, top), (right, bottom) = np.rint(corners).astype(int).tolist()
        window = sheet.pixels[top:bottom, left:right]
        if window.size:
            x, y = sheet.x + left * sheet.step_px, sheet.y + top * sheet.step_px
            patch = Sheet(x, y, sheet.step_px, np.zeros_like(window), sheet.pixel_ratio)
            self._draw(patch)
            window[:] = patch.pixels

    def _draw(self, sheet: Sheet) -> None:
        region = sheet.region.padded(6 * sheet.step_px * sheet.pixel_ratio)
        style, record = self.style, self.style.vocabulary.record
        if style.working_class is not None:
            view = shapely.box(*region.bounds)
            marks = self.store.reviewed_regions(style.working_class)
            if ground := [o.geometry for o in marks if view.intersects(o.geometry)]:
                sheet.draw([shapely.union_all(ground)], _REVIEWED_GROUND, width=1)
        present = sorted(set(self.store.class_names()) - style.hidden, key=str)
        # Regions lie underneath, and what has findings on top, where its colour says most.
        for name in sorted(present, key=lambda n: (-record(n).is_region, len(record(n).findings))):
            if (outlines := self._outlines(name, region)) and outlines.ids:
                self._draw_class(sheet, name, outlines)
        if style.working_class not in style.hidden:
            self._draw_scribbles(sheet, region)
        if style.numbers:
            self._draw_numbers(sheet)

    def _draw_scribbles(self, sheet: Sheet, region: Region) -> None:
        name = self.style.working_class
        for item in self.store.scribbles(region):
            if item.class_name == name:
                sheet.draw([item.geometry], CASING, width=6)
                color = _EXCLUDED if item.excluded else self.style.color(name)
                sheet.draw([item.geometry], color, width=4)

    def _outlines(self, name: str | None, region: Region) -> Outlines | None:
        if name in self.crowded:
            return None
        found = self.store.outlines(region, classes=[name], limit=_FEW + 1)
        if len(found.ids) <= _FEW:
            return found
        if np.median(self.sheet.sizes_on_screen(found.geometries)) >= _SPECK_PX:
            found = self.store.outlines(region, classes=[name], limit=_MOST + 1)
            if len(found.ids) <= _MOST:
                return found
        self.crowded.append(name)
        return None

    def _draw_class(self, sheet: Sheet, name: str | None, outlines: Outlines) -> None:
        style, colors = self.style, self.style.object_colors
        record, is_working = style.vocabulary.record(name), name == style.working_class
        if name == SLIT_DIAPHRAGM and not is_working:  # its outline is the foot processes' too
            sheet.draw(outlines.geometries, record.color, width=0, fill=_SLIT_ALPHA)
            return
        # A disc's diameter, but twice the width of something long, such as a foot process.
        girths = np.maximum(shapely.length(outlines.geometries), 1e-9) / 4
        point_px = sheet.step_px * sheet.pixel_ratio
        sizes = (shapely.area(outlines.geometries) / girths / point_px).tolist()
        by_value = colors is not None and any(i in colors for i in outlines.ids)
        fill = _FILL_ALPHA if style.filled or by_value else 0
        is_tuft = style.vocabulary.is_a(name, TUFT)
        smallest = _SMALLEST_TUFT_PX if is_tuft and not (is_working or by_value) else 0
        pieces = self.store.get(outlines.ids) if name == TISSUE else {}
        plain = style.color(name)
        groups: defaultdict[tuple[bool, str, int, int], list[int]] = defaultdict(list)
        for index, (object_id, findings) in enumerate(
            zip(outlines.ids, outlines.findings, strict=True)
        ):
            is_small = sizes[index] < _SMALL_PX
            width = 1 + style.is_checked(outlines.reviews[index], findings) + (not is_small)
            if sizes[index] < smallest:
                continue
            if object_id in pieces and pieces[object_id].excluded:
                key = False, _EXCLUDED, 1, 130
            elif record.is_region:
                key = False, plain, 1 if name == TISSUE else 2, 0
            elif colors is not None and by_value:
                key = False, colors.get(object_id, _NO_VALUE), width, fill
            elif color := findings and style.finding_color(name, findings):
                key = True, color, max(width, 2), _FILL_ALPHA if is_small else fill
            else:
                key = False, plain, width, fill
            groups[key].append(index)
        for (is_cased, color, width, opacity), members in sorted(groups.items()):
            if is_cased:
                sheet.draw(outlines.geometries[members], CASING, width=width + 3)
            sheet.draw(outlines.geometries[members], color, width=width, fill=opacity)

    def _draw_numbers(self, sheet: Sheet) -> None:
        classes = set(self.style.vocabulary.family(GLOMERULUS)) - self.style.hidden
        whole_view = self.sheet.region.padded(_reach_px(sheet))
        found = self.store.outlines(whole_view, classes=list(classes), limit=_MOST_NUMBERED + 1)
        if len(found.ids) > _MOST_NUMBERED:
            return
        for object_id, box in zip(found.ids, shapely.bounds(found.geometries), strict=True):
            if (number := self.style.numbers.get(object_id)) is not None:
                left, top, right, _ = (box - (sheet.x, sheet.y) * 2) / sheet.step_px
                badge = _badge(number, sheet.pixel_ratio)
                height, width = badge.shape[:2]
                above = round(top - height - 5 * sheet.pixel_ratio)
                _paste(sheet.pixels, badge, round((left + right - width) / 2), above)


@lru_cache(maxsize=512)
def _badge(number: int, pixel_ratio: float) -> np.ndarray:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(12 * pixel_ratio)
    size = round(font.getlength(str(number)) + 6 * pixel_ratio), round(15 * pixel_ratio)
    image = Image.new("RGB", size, "#1E1E1E")
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), str(number), "white", font, "mm")
    return np.array(image.convert("RGBA"))


def _paste(pixels: np.ndarray, part: np.ndarray, left: int, top: int) -> None:
    part = part[max(0, -top) :, max(0, -left) :]
    window = pixels[max(0, top) :, max(0, left) :][: part.shape[0], : part.shape[1]]
    window[:] = part[: window.shape[0], : window.shape[1], : window.shape[2]]


def _reach_px(sheet: Sheet) -> float:
    return _NUMBER_REACH_PX * sheet.step_px * sheet.pixel_ratio
