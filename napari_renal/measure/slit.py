"""AMAP's measures of the slit diaphragm, and the region that they refer to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from shapely import Geometry

from napari_renal.errors import DataError, UncalibratedError
from napari_renal.measure.columns import AMAP, Column
from napari_renal.measure.distances import in_microns, in_pixels
from napari_renal.measure.figures import Figure, ratio, total
from napari_renal.measure.scan import Scan
from napari_renal.measure.survey import Survey
from napari_renal.slides.geometry import PixelSize, Region
from napari_renal.study import Edit, Origin, Review, SlideObject, SlideStore, polygonal
from napari_renal.study.classes import FOOT_PROCESS_ROI, SLIT_DIAPHRAGM

WORKING_PIXEL_UM = 0.022724609375  # AMAP's
GROW_UM, SHRINK_UM = 15 * WORKING_PIXEL_UM, 7 * WORKING_PIXEL_UM
MIN_ROI_UM2 = 4000 * WORKING_PIXEL_UM**2
GRID_UM = 0.75
MAX_FIELD_UM2 = 400.0**2  # 310 million working pixels; a whole glomerulus is half as wide
AUTOMATIC_RULE = (
    f"automatic: slit diaphragm grown by {GROW_UM:.2f} µm and shrunk by {SHRINK_UM:.2f} µm, holes "
    f"filled, pieces under {MIN_ROI_UM2:.2f} µm² dropped"
)
PROPOSER = "automatic ROI"


@dataclass(frozen=True, slots=True)
class Roi:
    area: Geometry  # in level-0 pixels; empty when withheld
    rule: str | None = None
    withheld: str | None = None


def propose_roi(store: SlideStore) -> Geometry:
    """The automatic ROI around the slit diaphragm, in level-0 pixels. May be empty."""
    survey = Survey(store, classes=(SLIT_DIAPHRAGM,))
    if survey.why_no_microns:
        raise UncalibratedError(f"No ROI can be proposed, because {survey.why_no_microns}.")
    return _automatic_roi(survey)


def store_proposed_roi(store: SlideStore) -> Edit | None:
    """Store the automatic ROI for correction, in place of any stored one, as one undoable step."""
    area = propose_roi(store)
    if area.is_empty:
        raise DataError(
            "There is too little slit diaphragm to propose an ROI. Run the foot-processes model "
            f"first, or draw an object of the class {FOOT_PROCESS_ROI}."
        )
    pieces = [
        SlideObject(
            piece, FOOT_PROCESS_ROI, origin=Origin.MODEL, review=Review.UNREVIEWED, model=PROPOSER
        )
        for piece in shapely.get_parts(area)
    ]
    return store.journal.apply(
        "Propose the foot-process ROI",
        before=store.objects(classes=[FOOT_PROCESS_ROI]),
        after=pieces,
    )


def find_roi(survey: Survey) -> Roi:
    """The stored ROI if there is one, else the automatic one."""
    stored = survey.usable(survey.area_of(FOOT_PROCESS_ROI))
    reason = survey.why_unknown(SLIT_DIAPHRAGM)
    if not stored.is_empty and not survey.why_incomplete(SLIT_DIAPHRAGM, stored):
        reason = None
    if reason := reason or survey.why_no_microns or _why_too_wide(survey):
        return Roi(shapely.Polygon(), withheld=reason)
    if not stored.is_empty:
        pieces = [survey.objects[row] for row in survey.counted(FOOT_PROCESS_ROI)]
        if any(piece.model == PROPOSER for piece in pieces):
            return Roi(stored, f"stored, with any corrections, from the {AUTOMATIC_RULE}")
        return Roi(stored, "drawn")
    area = _automatic_roi(survey)
    if area.is_empty:
        return Roi(area, withheld="there is too little slit diaphragm for an ROI; draw one")
    return Roi(area, AUTOMATIC_RULE)


def slit_figures(survey: Survey, roi: Roi) -> Iterator[Figure]:
    length = stepped = 0.0
    crossings, gaps = 0, np.empty(0)
    if not roi.withheld and len(survey.counted(SLIT_DIAPHRAGM)):
        pixels = _skeleton(survey, roi.area)
        length, stepped = _lengths_um(pixels)
        crossings, gaps = _grid_crossings(pixels)
    area = roi.area.area * survey.pixel_area_um2

    def column(name: str, unit: str, definition: str) -> Column:
        return Column(name, unit, definition, AMAP)

    definition = "Area of the foot-process ROI; see roi_rule"
    yield total(column("roi_area_um2", "µm²", definition), area, roi.withheld)
    definition = "Length of the slit diaphragm's centre line in the ROI, pixel steps removed"
    yield total(column("slit_length_um", "µm", definition), length, roi.withheld)
    for name, part, definition in (
        ("slit_density_per_um", length, "slit_length_um / roi_area_um2"),
        (
            "slit_stepped_density_per_um",
            stepped,
            "Slit length density with steps of 1 and √2 pixels, as AMAP counts; about 5 % higher",
        ),
    ):
        yield ratio(column(name, "1/µm", definition), part, area, roi.withheld, "there is no ROI")
    definition = f"Crossings of the centre line with rows and columns {GRID_UM} µm apart"
    yield total(column("slit_grid_crossings", "", definition), crossings, roi.withheld)
    yield ratio(
        column("slit_grid_distance_um", "µm", "Mean gap between successive crossings on a line"),
        gaps.sum(),
        len(gaps),
        roi.withheld,
        "no grid line crosses the slit diaphragm twice",
    )


def _slit_um(survey: Survey) -> np.ndarray:
    """The slit diaphragm as polygons in µm. Imported tracings are lines, and get a width."""
    assert survey.pixel_size is not None
    rows = survey.counted(SLIT_DIAPHRAGM)
    slit = in_microns(survey.geometries[rows], survey.pixel_size)
    traced = ~survey.has_area[rows]
    slit[traced] = shapely.buffer(slit[traced], 1.5 * WORKING_PIXEL_UM)
    return slit


def _why_too_wide(survey: Survey) -> str | None:
    slit = survey.geometries[survey.counted(SLIT_DIAPHRAGM)]
    if len(slit):
        field = Region.from_bounds(*shapely.total_bounds(slit))
        if field.width * field.height * survey.pixel_area_um2 > MAX_FIELD_UM2:
            return "the slit diaphragm spans more than 400 × 400 µm; check the pixel size"
    return None


def _automatic_roi(survey: Survey) -> Geometry:
    assert survey.pixel_size is not None
    slit = shapely.simplify(_slit_um(survey), WORKING_PIXEL_UM / 2)
    closed = shapely.union_all(shapely.buffer(slit, GROW_UM)).buffer(-SHRINK_UM)
    filled = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(closed)))
    area = shapely.union_all(filled[shapely.area(filled) > MIN_ROI_UM2])
    return survey.usable(polygonal(in_pixels(area, survey.pixel_size)))


def _skeleton(survey: Survey, roi: Geometry) -> np.ndarray:
    """The x and y of the centre line's pixels inside the ROI, on AMAP's working grid."""
    from skimage.morphology import skeletonize

    assert survey.pixel_size is not None
    slit = in_pixels(_slit_um(survey), PixelSize(WORKING_PIXEL_UM, WORKING_PIXEL_UM, "AMAP"))
    left, top, right, bottom = np.floor(shapely.total_bounds(slit)) + np.array([0, 0, 1, 1])
    mask = Scan(Region.from_bounds(left, top, right, bottom), 1).cover(slit).mask()
    pixels = np.argwhere(skeletonize(mask))[:, ::-1] + (int(left), int(top))
    roi_um = in_microns(roi, survey.pixel_size)
    return pixels[shapely.contains_xy(roi_um, (pixels + 0.5) * WORKING_PIXEL_UM)]


def _lengths_um(pixels: np.ndarray) -> tuple[float, float]:
    """The length of a skeleton with its steps smoothed away, and with them."""
    if not len(pixels):
        return 0.0, 0.0
    x, y = (pixels - pixels.min(axis=0) + 1).T
    pitch = x.max() + 2
    keys = y * pitch + x  # sorted, as the pixels come row by row

    def present(dx: int, dy: int) -> np.ndarray:
        return np.isin(keys + dy * pitch + dx, keys)

    links = []
    for dx, dy in ((1, 0), (0, 1), (1, 1), (-1, 1)):
        linked = present(dx, dy)
        if dx and dy:  # a diagonal that cuts a corner of the line would count it twice
            linked &= ~present(dx, 0) & ~present(0, dy)
        links.append(
            [np.flatnonzero(linked), np.searchsorted(keys, keys[linked] + dy * pitch + dx)]
        )
    first, second = np.concatenate(links, axis=1)
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(len(keys),) * 2)
    graph += graph.T
    along = (graph.sum(axis=1) == 2)[:, None]  # ends and junctions stay where they are
    smooth = pixels.astype(float)
    for _ in range(2):
        smooth = np.where(along, (smooth + graph @ smooth) / 3, smooth)
    length, stepped = (np.hypot(*(xy[first] - xy[second]).T).sum() for xy in (smooth, pixels))
    return length * WORKING_PIXEL_UM, stepped * WORKING_PIXEL_UM


def _grid_crossings(pixels: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of crossings, and the gaps between successive ones in µm."""
    count, gaps = 0, [np.empty(0)]
    for line, place in (pixels.T, pixels.T[::-1]):
        for number in np.unique(line[line % round(GRID_UM / WORKING_PIXEL_UM) == 0]):
            hits = np.sort(place[line == number])
            if len(hits) >= 2:
                runs = np.split(hits, np.flatnonzero(np.diff(hits) > 1) + 1)
                count += len(runs)
                gaps.append(np.diff([run.mean() for run in runs]) * WORKING_PIXEL_UM)
    return count, np.concatenate(gaps)
