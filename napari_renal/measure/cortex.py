"""Which tissue is cortex: what a person drew, or else DLRS's rule."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from shapely import Geometry

from napari_renal.errors import DataError
from napari_renal.measure.distances import in_microns, in_pixels
from napari_renal.measure.survey import Survey
from napari_renal.study import Study, polygonal
from napari_renal.study.classes import CORTEX, GLOMERULUS, TISSUE

HUMAN_RADIUS_UM = 1590.29
MIN_PIECE_UM2 = 31_250  # DLRS's 500,000 pixels of 0.25 µm
MAX_PIECES = 3
MIN_TREE_EDGES = 20  # with fewer, a 95th percentile is only the longest edge
SETTING = "cortex_radius"


@dataclass(frozen=True, slots=True)
class CortexRadius:
    um: float
    source: str


@dataclass(frozen=True, slots=True)
class Cortex:
    area: Geometry  # in level-0 pixels; empty when withheld
    rule: str | None = None
    withheld: str | None = None


def cortex_radius(study: Study, species: str | None = None) -> CortexRadius | None:
    """The study's own radius, else the published one, which holds for humans only."""
    if setting := study.setting(SETTING):
        return CortexRadius(**setting)
    if (species or study.species) == "human":
        return CortexRadius(HUMAN_RADIUS_UM, "published for human biopsies")
    return None


def set_cortex_radius(study: Study, radius: CortexRadius | None) -> None:
    """None goes back to the published radius."""
    if radius and not 1 <= radius.um <= 100_000:
        raise DataError(
            f"A cortex radius of {radius.um:g} µm cannot be right. Give it in µm, between 1 and "
            f"100000; the published one is {HUMAN_RADIUS_UM}."
        )
    study.set_setting(SETTING, radius and {"um": radius.um, "source": radius.source})


def estimate_cortex_radius(study: Study) -> CortexRadius:
    """The 95th percentile of the spanning-tree edges between the glomeruli of each piece."""
    edges: list[float] = []
    for store in study.stores():
        survey = Survey(store, classes=(TISSUE, GLOMERULUS))
        if _why_no_rule(survey):
            continue
        for _, centres in _pieces(survey):
            if len(centres) > 1:
                distances = squareform(pdist(shapely.get_coordinates(centres)))
                edges += minimum_spanning_tree(distances).data.tolist()
    if len(edges) < MIN_TREE_EDGES:
        raise DataError(
            f"The study has {len(edges)} pairs of neighbouring glomeruli, and a cortex radius "
            f"needs {MIN_TREE_EDGES}. Analyze more whole slides, give a radius, or draw the cortex."
        )
    source = f"from {len(edges)} spanning-tree edges in this study"
    return CortexRadius(round(float(np.percentile(edges, 95)), 2), source)


def find_cortex(survey: Survey, radius: CortexRadius | None) -> Cortex:
    drawn = survey.area_of(CORTEX)
    if not drawn.is_empty:
        # With all its tissue excluded, a slide's extent is the glass.
        outlined = survey.has_area[survey.rows(TISSUE)].any()
        area = polygonal(drawn.intersection(survey.tissue if outlined else survey.extent))
        if area.is_empty:
            return _withheld("the drawn cortex holds no usable tissue")
        return Cortex(area, "drawn")
    if reason := _why_no_rule(survey):
        return _withheld(reason)
    if radius is None:
        return _withheld(
            "the published cortex radius is for humans; draw the cortex, or set a radius with "
            "'napari-renal cortex'"
        )
    pieces = sorted(_pieces(survey), key=lambda piece: -piece[0].area)
    chosen = [(p, centres) for p, centres in pieces if len(centres) and p.area >= MIN_PIECE_UM2]
    parts = [
        piece.intersection(shapely.union_all(shapely.buffer(centres, radius.um, quad_segs=32)))
        for piece, centres in chosen[:MAX_PIECES] or pieces[:1]
    ]
    assert survey.pixel_size is not None
    area = survey.usable(in_pixels(shapely.union_all(parts), survey.pixel_size))
    if area.is_empty:
        return _withheld("no cortex was found, as the tissue has no glomeruli; draw the cortex")
    return Cortex(
        area,
        f"within {radius.um:g} µm ({radius.source}) of a glomerulus, in {len(parts)} of "
        f"{len(pieces)} tissue pieces",
    )


def _withheld(reason: str) -> Cortex:
    return Cortex(shapely.Polygon(), withheld=reason)


def _why_no_rule(survey: Survey) -> str | None:
    return survey.why_incomplete(GLOMERULUS) or survey.why_no_tissue or survey.why_no_microns


def _pieces(survey: Survey) -> list[tuple[Geometry, np.ndarray]]:
    """Each piece of tissue with the centroids of its glomeruli, in µm."""
    assert survey.pixel_size is not None
    # Unreadable tiles are taken out later, so that one does not split a core in two.
    tissue = survey.area_of(TISSUE).difference(survey.excluded_area)
    pieces = in_microns(shapely.get_parts(tissue), survey.pixel_size)
    glomeruli = survey.geometries[survey.counted(GLOMERULUS)]
    centres = in_microns(shapely.centroid(glomeruli), survey.pixel_size)
    shapely.prepare(pieces)
    return [(piece, centres[shapely.intersects(piece, centres)]) for piece in pieces]
