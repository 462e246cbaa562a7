"""The report of one slide."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_renal.errors import RenalError
from napari_renal.measure import SlideMeasurements, measure_slide
from napari_renal.measure.columns import FEATURES, label
from napari_renal.measure.figures import class_stem, slug
from napari_renal.measure.injury import SCALE_TOP_PERCENT
from napari_renal.measure.morphometry import summarised_classes
from napari_renal.measure.wording import (
    backing_phrases,
    cautions,
    format_value,
    headlines,
    sentence,
    with_unit,
)
from napari_renal.quality import DOUBT_COLOR
from napari_renal.report.distributions import histograms, outliers
from napari_renal.report.page import Disguise, write_template
from napari_renal.report.pictures import HEAT_GRADIENT, Picture, square_around
from napari_renal.report.reading import reading
from napari_renal.slides import Modality, Region, Slide
from napari_renal.study import SlideStore, Study, classes
from napari_renal.study.classes import CORTEX, FOOT_PROCESS_ROI, GLOMERULUS, TISSUE
from napari_renal.study.findings import LESION_FINDINGS, LESIONS, NO_LESION
from napari_renal.study.vocabulary import STANDARD

OVERVIEW_PX, THUMBNAIL_PX = 2000, 280
GALLERY_PER_CLASS = 60
MAX_NUMBERED = 120
REGIONS = (TISSUE, CORTEX, FOOT_PROCESS_ROI)
TOO_FINE_FOR_OVERVIEW = (classes.NUCLEUS, classes.TUFT, classes.LUMEN)
BOLD_IN_OVERVIEW = (classes.ARTERY, GLOMERULUS)
FLUORESCENCE_CLASSES = (classes.FOOT_PROCESS,)
NO_IMAGE = (
    "The slide file could not be opened, so the pictures show outlines only. The figures do not "
    "depend on it. Open the file in this study to link it again."
)
OTHER_FIGURES = {
    "tissue_area_mm2": "Tissue area",
    "cortex_area_mm2": "Cortex area",
    "glomeruli_per_mm2_tissue": "Glomeruli in all tissue",
    "glomerulus_volume_um3": "Mean glomerular volume*",
    "tuft_volume_um3": "Mean tuft volume*",
    "glomerulus_no_tuft_percent": "Whole glomeruli without a tuft",
    "adequacy_oxford": "Sample adequacy (Oxford)",
}


def write_report(
    study: Study, store: SlideStore, path: Path, *, disguise: Disguise | None = None
) -> Path:
    """Write one self-contained HTML file."""
    measured = measure_slide(study, store)
    facts = disguise.facts(measured.provenance) if disguise else measured.provenance
    with ExitStack() as stack:
        try:
            slide = stack.enter_context(study.open_slide(store))
        except RenalError:  # its message names the path, which a report must not hold
            slide = None
        report = _Report(study, measured, slide)
        contents = report.contents() | reading(store, measured, report.numbers, disguise)
    patient = f"Patient {facts['patient']}" if facts["patient"] else "No patient set"
    subtitle = f"{patient} · {facts['modality']}"
    return write_template(
        path,
        "biopsy.html",
        title=facts["slide"],
        subtitle=subtitle,
        facts=facts,
        disguise=disguise,
        **contents,
    )


class _Report:
    def __init__(self, study: Study, measured: SlideMeasurements, slide: Slide | None) -> None:
        self.measured, self.slide = measured, slide
        self.survey, self.objects = measured.survey, measured.objects
        self.is_fluorescence = self.survey.record.modality == Modality.FLUORESCENCE
        keys = {item.label: (item.class_name, item.lesion) for item in self.survey.objects}
        self.colors = {label: study.color(*key) for label, key in keys.items()}
        self.region = self._overview_region()
        self.numbers = self.objects["glomerulus_number"].dropna().sort_values().to_dict()

    def contents(self) -> dict[str, Any]:
        measured = self.measured
        overview = Picture.read(self.slide, self.region, OVERVIEW_PX)
        heat_maps = [
            (heat.title, overview.with_heat(heat, SCALE_TOP_PERCENT[name]), SCALE_TOP_PERCENT[name])
            for name, heat in measured.injury.heat_maps().items()
            if name in SCALE_TOP_PERCENT
        ]
        legend = self._draw_overview(overview)
        return {
            "cautions": cautions(measured) + [NO_IMAGE] * (not overview.has_image),
            "headlines": headlines(measured),
            "backing_phrases": backing_phrases,
            "pixel_size": self.survey.pixel_size,
            "overview": overview,
            "legend": legend,
            "numbered": len(self.numbers),
            "excluded": int(self.objects["excluded"].sum()),
            "counts": self._counts(),
            "lesions": self._lesions() if self.numbers else [],
            "others": self._other_figures(),
            "galleries": self._galleries(),
            "histograms": histograms(self.objects),
            "heat_maps": heat_maps,
            "gradient": HEAT_GRADIENT,
            "outliers": self._outliers(),
            "runs": list({(r.model, r.model_hash): r for r in self.survey.runs}.values()),
        }

    def _overview_region(self) -> Region:
        """The tissue and the objects, without the empty glass around them."""
        image = Region.from_bounds(*self.survey.image.bounds)
        if self.survey.why_no_tissue:
            return image
        box = Region.from_bounds(*shapely.total_bounds(self.survey.geometries))
        return box.padded(0.03 * max(box.width, box.height) + 20).intersection(image) or image

    def _draw_overview(self, picture: Picture) -> dict[str, str]:
        """Draw the outlines, and return the legend."""
        survey = self.survey
        legend: dict[str, str] = {}
        derived = [
            (name, area, STANDARD[name].color)
            for name, area in (
                (CORTEX, self.measured.cortex.area),
                (FOOT_PROCESS_ROI, self.measured.roi.area),
            )
        ]
        derived += [("Excluded", survey.excluded_area, "#CC3311")]
        derived += [("Unreadable", survey.unreadable, "#EE3377")]
        derived += [("In doubt", survey.doubted_patches, DOUBT_COLOR)]
        hidden = {*TOO_FINE_FOR_OVERVIEW, CORTEX, FOOT_PROCESS_ROI, *BOLD_IN_OVERVIEW}
        for names, width in (
            ([None, *sorted(survey.class_names - hidden)], 1),
            (BOLD_IN_OVERVIEW, 4),
        ):
            items = [survey.objects[row] for row in survey.counted(*names)]
            legend |= {item.label: self.colors[item.label] for item in items}
            picture.outline([o.geometry for o in items], [legend[o.label] for o in items], width)
        for name, area, color in derived:
            if not area.is_empty:
                picture.outline([area], [color], 5)
                legend[name] = color
        if len(self.numbers) <= MAX_NUMBERED:
            for row, number in self.numbers.items():
                picture.label(str(number), survey.geometries[row])
        # "No lesion" would also vouch for the lesions that nobody looked for.
        return {name.removesuffix(f": {NO_LESION}"): color for name, color in legend.items()}

    def _counts(self) -> list[dict[str, Any]]:
        """A row for each class that is there, was looked for, or would be expected."""
        survey, found = self.survey, []
        expected = FLUORESCENCE_CLASSES if self.is_fluorescence else (GLOMERULUS, classes.TUBULE)
        present = {*survey.class_names, *expected} - {*REGIONS, classes.SLIT_DIAPHRAGM}
        names = [name for name in summarised_classes(survey) if name in present]
        for name in names:
            objects, stem = self.objects.iloc[survey.counted(name)], class_stem(name)
            share = self.measured.figures.get(f"{stem}_area_percent")
            reason = self.measured.figures[f"{stem}_count"].reason
            found.append(self._count_row(name, objects, reason) | {"share": share})
        if len(unclassified := survey.counted(None)):
            row = self._count_row("Unclassified", self.objects.iloc[unclassified], None)
            found.append(row | {"share": None})
        return found

    @staticmethod
    def _count_row(name: str, objects: Any, reason: str | None) -> dict[str, Any]:
        sums = {key: int(objects[key].sum()) for key in ("cut", "in_summary", "reviewed")}
        return {"name": name, "count": len(objects), "reason": reason and sentence(reason), **sums}

    def _lesions(self) -> list[dict[str, Any]]:
        """A row for each class that was assessed, then one for each reason that others were not."""
        found, unassessed = [], defaultdict(list)
        for lesion in LESIONS:
            stem = slug(lesion)
            if reason := self.measured.figures[f"{stem}_percent"].reason:
                unassessed[sentence(reason)].append(lesion)
                continue
            keys = ("count", "assessed_count", "percent", "area_percent", "area_um2_mean")
            values = {key: self.measured[f"{stem}_{key}"] for key in keys}
            found.append({"name": lesion, "reason": None, **values})
        return found + [{"name": ", ".join(n), "reason": why} for why, n in unassessed.items()]

    def _other_figures(self) -> list[tuple[str, str | None, str | None]]:
        figures = {} if self.is_fluorescence else OTHER_FIGURES
        return [
            (title, with_unit(figure.value, figure.column.unit), figure.reason)
            for name, title in figures.items()
            for figure in [self.measured.figures[name]]
        ]

    def _galleries(self) -> list[dict[str, Any]]:
        """Glomeruli by class, at one scale. A long gallery is thinned evenly along the slide."""
        if not self.numbers:
            return []
        bounds = shapely.bounds(self.survey.geometries[list(self.numbers)])
        side = max(1.15 * np.percentile((bounds[:, 2:] - bounds[:, :2]).max(axis=1), 95), 64)
        groups = defaultdict(list)
        for row in self.numbers:
            groups[self._gallery_title(row)].append(row)
        galleries = []
        for title, rows in sorted(groups.items(), key=lambda group: len(group[1])):
            picks = np.linspace(0, len(rows) - 1, min(len(rows), GALLERY_PER_CLASS)).round()
            tiles = [
                (self._thumbnail(rows[i], side), self._caption(rows[i])) for i in picks.astype(int)
            ]
            galleries.append({"title": title, "count": len(rows), "tiles": tiles})
        return galleries

    def _gallery_title(self, row: int) -> str:
        item = self.survey.objects[row]
        lesion = item.lesion
        by_model = self.objects["lesion_by"].iloc[[row]].isin(["model"]).item()
        if lesion == NO_LESION and by_model:
            return "No lesion that the model can tell"
        if lesion == NO_LESION and not all(map(item.verdict, LESION_FINDINGS)):
            return "None of the lesions that were judged"
        return lesion or "Not classed"

    def _caption(self, row: int) -> str:
        item = self.objects.iloc[row]
        area = [] if np.isnan(item["area_um2"]) else [with_unit(item["area_um2"], "µm²")]
        state = ["cut"] * bool(item["cut"]) + ["reviewed" if item["reviewed"] else "unreviewed"]
        present = item["findings"].split("; ") if isinstance(item["findings"], str) else []
        further = [name for name in present if name != self.survey.objects[row].lesion]
        return f"{self.numbers[row]}: {', '.join([*further, *area, *state])}"

    def _thumbnail(self, row: int, least_side: float) -> Picture:
        item = self.survey.objects[row]
        picture = Picture.read(self.slide, square_around(item.geometry, least_side), THUMBNAIL_PX)
        parts = np.flatnonzero(self.objects["parent_id"].isin([item.id]))
        inner = np.intersect1d(parts, self.survey.rows(classes.TUFT, classes.LUMEN))
        for rows, width in ((inner, 1), ([row], 3)):
            items = [self.survey.objects[r] for r in rows]
            picture.outline(
                [o.geometry for o in items], [self.colors[o.label] for o in items], width
            )
        return picture

    def _outliers(self) -> list[tuple[Picture, str]]:
        tiles = []
        for outlier in outliers(self.objects):
            item = self.survey.objects[outlier.row]
            name = f"{item.class_name} {self.numbers.get(outlier.row, '')}".strip()
            feature = label(outlier.feature).split(" (")[0].lower()
            value = with_unit(outlier.value, FEATURES[outlier.feature].unit)
            x, y = self.objects.loc[outlier.row, ["x_px", "y_px"]]
            caption = (
                f"{name}: {feature} {value} (median {format_value(outlier.median)}), "
                f"at x {x:.0f}, y {y:.0f} px"
            )
            tiles.append((self._thumbnail(outlier.row, 64), caption))
        return tiles
