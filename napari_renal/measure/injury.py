"""DLRS's scores of tubulo-interstitial injury, and where in the cortex they are high."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_renal.measure.columns import DLRS, Column
from napari_renal.measure.cortex import Cortex
from napari_renal.measure.figures import Figure, ratio, total
from napari_renal.measure.scan import Cover
from napari_renal.measure.survey import Survey
from napari_renal.slides.geometry import Region
from napari_renal.study.classes import (
    ARTERY,
    GLOMERULUS,
    LUMEN,
    NUCLEUS,
    TUBULE,
    TUFT,
    VEIN_OR_TEAR,
)

CELL_UM = 25
SMOOTHING_CELLS = 3  # about two tubules, so that the map shows tissue and not single outlines
FIBROSIS = "interstitial_fibrosis_percent"
INFILTRATION = "inflammatory_infiltration_percent"
# Fixed, so that the colours of two slides can be compared.
SCALE_TOP_PERCENT = {FIBROSIS: 100, INFILTRATION: 20}


@dataclass(frozen=True, slots=True)
class HeatMap:
    title: str
    percent: np.ndarray  # NaN outside the cortex
    region: Region  # what the array covers, in level-0 pixels


class Injury:
    def __init__(self, survey: Survey, cortex: Cortex) -> None:
        self._survey, self._cortex = survey, cortex
        self._no_fibrosis = self._why_not(TUBULE, GLOMERULUS, ARTERY)
        self._no_infiltration = self._no_fibrosis or self._why_not(NUCLEUS)
        nothing = survey.scan.cover([])
        self._area = survey.scan.cover([cortex.area])
        # Both scores divide by `_base`: tubules and interstitium together.
        self._base = self._interstitium = self._nuclei = nothing
        if not self._no_fibrosis:
            self._base = self._area
            for name in (GLOMERULUS, TUFT, ARTERY, LUMEN, VEIN_OR_TEAR):
                self._base -= survey.cover(name)
            self._interstitium = self._base - survey.cover(TUBULE)
        if not self._no_infiltration:
            self._nuclei = self._interstitium & survey.cover(NUCLEUS)

    def figures(self) -> Iterator[Figure]:
        survey, cortex = self._survey, self._cortex
        area_mm2 = cortex.area.area * survey.pixel_area_um2 / 1e6
        no_area = cortex.withheld or survey.why_no_microns
        column = Column("cortex_area_mm2", "mm²", "Area of the cortex; see cortex_rule", DLRS)
        yield total(column, area_mm2, no_area)
        count = survey.within(cortex.area, survey.counted(GLOMERULUS)).sum()
        no_count = no_area or survey.why_incomplete(GLOMERULUS, cortex.area)
        yield total(
            Column("cortex_glomerulus_count", "", "Glomeruli in the cortex"), count, no_count
        )
        column = Column("glomeruli_per_mm2_cortex", "1/mm²", "Glomeruli in the cortex / its area")
        yield ratio(column, count, area_mm2, no_count, "there is no cortex")
        for name, part, words, grade, withheld in (
            (FIBROSIS, self._interstitium, "Interstitium", "ci or Oxford T", self._no_fibrosis),
            (INFILTRATION, self._nuclei, "Interstitial nuclei", "i", self._no_infiltration),
        ):
            definition = f"{words} / (interstitium + tubules), by area, in the cortex; not Banff"
            yield ratio(
                Column(name, "%", f"{definition} {grade}", DLRS),
                survey.pooling_weight(part.area_px),
                survey.pooling_weight(self._base.area_px),
                withheld,
                "the cortex has no tubules or interstitium",
            )

    def heat_maps(self) -> dict[str, HeatMap]:
        """The cortex and each score that could be given, under the name of its figure."""
        survey = self._survey
        if self._cortex.withheld or survey.pixel_size is None:
            return {}
        scan = survey.scan
        lines = max(1, round(CELL_UM / survey.pixel_size.mean_um / scan.spacing_px))
        side = lines * scan.spacing_px
        cortex = 100 * self._area.cell_areas_px(lines) / side**2
        outside = cortex < 50
        region = Region(scan.region.x, scan.region.y, *(side * n for n in cortex.shape[::-1]))

        def smoothed(cover: Cover) -> np.ndarray:
            return gaussian_filter(cover.cell_areas_px(lines), SMOOTHING_CELLS, mode="constant")

        maps = {"cortex_area_mm2": HeatMap("Cortex", np.where(outside, np.nan, cortex), region)}
        base = smoothed(self._base)
        base[outside | (base < 1e-6 * side**2)] = np.nan
        for name, title, part, withheld in (
            (FIBROSIS, "Interstitial fibrosis", self._interstitium, self._no_fibrosis),
            (INFILTRATION, "Inflammatory infiltration", self._nuclei, self._no_infiltration),
        ):
            if not withheld:
                maps[name] = HeatMap(title, 100 * smoothed(part) / base, region)
        return maps

    def _why_not(self, *class_names: str) -> str | None:
        """Whatever is not outlined counts as interstitium, so nothing may be missing."""
        if self._cortex.withheld:
            return self._cortex.withheld
        for name in class_names:
            reason = self._survey.why_incomplete(name, self._cortex.area)
            if reason := reason or self._survey.why_no_area(name):
                return reason
        return None
