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
WORKING_PIXEL = PixelSize(WORKING_PIXEL_UM, WORKING_PIXEL_UM, "AMAP")
GROW_PX, SHRINK_PX, MIN_ROI_PX = 15, 7, 4000
GRID_UM = 0.75
MAX_FIELD_UM2 = 300.0**2  # 174 million working pixels, and more than a whole glomerulus
AUTOMATIC_RULE = (
    f"automatic: slit diaphragm grown by {GROW_PX * WORKING_PIXEL_UM:.2f} µm and shrunk by "
    f"{SHRINK_PX * WORKING_PIXEL_UM:.2f} µm, holes filled, pieces under "
    f"{MIN_ROI_PX * WORKING_PIXEL.area_um2:.2f} µm² dropped"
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
    if reason := _why_too_wide(survey):
        raise DataError(f"No ROI can be proposed, because {reason}.")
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


def _slit_mask(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """The slit diaphragm on AMAP's working grid, with room for the ROI, and its corner's x, y."""
    assert survey.pixel_size is not None
    rows = survey.counted(SLIT_DIAPHRAGM)
    slit = in_pixels(in_microns(survey.geometries[rows], survey.pixel_size), WORKING_PIXEL)
    traced = ~survey.has_area[rows]  # imported tracings are lines
    slit[traced] = shapely.buffer(slit[traced], 1.5)
    field = Region.from_bounds(*np.floor(shapely.total_bounds(slit))).padded(GROW_PX + 3)
    return Scan(field, 1).cover(slit).mask(), np.array([field.x, field.y], dtype=int)


def _why_too_wide(survey: Survey) -> str | None:
    slit = survey.geometries[survey.counted(SLIT_DIAPHRAGM)]
    if len(slit):
        field = Region.from_bounds(*shapely.total_bounds(slit))
        if field.width * field.height * survey.pixel_area_um2 > MAX_FIELD_UM2:
            return "the slit diaphragm spans more than 300 × 300 µm; check the pixel size"
    return None


def _automatic_roi(survey: Survey) -> Geometry:
    """Worked out on pixels: buffering the outline of a slit network takes many seconds."""
    import cv2

    assert survey.pixel_size is not None
    if not len(survey.counted(SLIT_DIAPHRAGM)):
        return shapely.Polygon()

    def depth(mask: np.ndarray) -> np.ndarray:
        return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    slit, corner = _slit_mask(survey)
    closed = depth(depth(~slit) <= GROW_PX + 0.5) > SHRINK_PX + 0.001  # its last bit varies
    contours, _ = cv2.findContours(
        closed.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    pieces = [
        polygonal(shapely.Polygon(contour[:, 0] + corner + 0.5))
        for contour in contours
        if cv2.contourArea(contour) > MIN_ROI_PX
    ]
    area = in_microns(shapely.union_all(pieces), WORKING_PIXEL)
    return survey.usable(in_pixels(area, survey.pixel_size))


def _skeleton(survey: Survey, roi: Geometry) -> np.ndarray:
    """The x and y of the centre line's pixels inside the ROI, on AMAP's working grid."""
    from skimage.morphology import skeletonize

    assert survey.pixel_size is not None
    slit, corner = _slit_mask(survey)
    pixels = np.argwhere(skeletonize(slit))[:, ::-1] + corner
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
