"""What a slide holds that matching needs: its pieces, its glomerular profiles and its ties."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry, Polygon

from napari_renal.sections.pieces import Piece
from napari_renal.sections.ties import Tie
from napari_renal.sections.warp import as_points, as_xy
from napari_renal.slides import Modality
from napari_renal.study import SlideStore
from napari_renal.study.classes import ARTERY, GLOMERULUS, TISSUE
from napari_renal.study.numbering import glomerulus_numbers
from napari_renal.study.outlines import union

MATCHED_CLASSES = frozenset({TISSUE, GLOMERULUS, ARTERY})
_MARK_RADIUS_UM = 75.0  # of a glomerulus that is only marked with a dot
_EDGE_UM = 100.0  # a glomerulus may lie this far outside the outline of its piece
_AROUND_UM = (
    500.0  # without outlines of the tissue, it is taken to reach this far from a glomerulus
)
_LEAST_PIECE_UM2, _MOST_BARE_PIECES = 1e5, 24  # of those without a glomerulus


class Key(NamedTuple):
    """Names a profile among the slides of a biopsy."""

    slide: str
    id: str


@dataclass(frozen=True, slots=True)
class Profile:
    """One glomerulus as one section shows it."""

    key: Key
    centre: complex
    radius_um: float
    outline: Geometry  # in pixels


@dataclass(frozen=True)
class Contents:
    """Two are equal if the same links follow from them: verdicts play no part."""

    slide: str
    fingerprint: str
    scale: tuple[float, float] | None  # µm per pixel; None if sections cannot be matched
    tissue: tuple[Geometry, ...]
    profiles: tuple[Profile, ...]  # by position
    arteries: tuple[complex, ...]  # their centres
    searched: Geometry  # where a model has looked for glomeruli
    ties: tuple[Tie, ...]
    path: str  # linking a lost file again brings its pictures

    @classmethod
    def of(cls, store: SlideStore) -> Contents:
        record, size = store.record, store.pixel_size
        is_usable = size and record.modality == Modality.BRIGHTFIELD
        scale = (size.x_um, size.y_um) if size and is_usable else None
        numbers = glomerulus_numbers(store)
        glomeruli, profiles = store.get(numbers), []
        for item in (glomeruli[key] for key in numbers if key in glomeruli):
            in_um = _scaled(item.geometry, scale or (1, 1))
            radius = math.sqrt(in_um.area / math.pi) or _MARK_RADIUS_UM
            centre = complex(*in_um.centroid.coords[0])
            profiles.append(Profile(Key(store.name, item.id), centre, radius, item.geometry))
        tissue = [item.geometry for item in store.objects(classes=[TISSUE]) if not item.excluded]
        arteries = shapely.centroid([item.geometry for item in store.objects(classes=[ARTERY])])
        return cls(
            store.name,
            record.fingerprint,
            scale,
            tuple(sorted(tissue, key=lambda outline: outline.bounds)),
            tuple(profiles),
            tuple(np.sort(as_points(shapely.get_coordinates(arteries) * (scale or 1))).tolist()),
            union(r.region for r in store.runs.all() if r.finished and GLOMERULUS in r.classes),
            tuple(Tie.of(item) for item in store.ties()),
            record.path,
        )

    def in_um(self, outline: Geometry) -> Geometry:
        return _scaled(outline, self.scale or (1, 1))

    def in_pixels(self, outline: Geometry) -> Geometry:
        return _scaled(outline, 1 / np.array(self.scale or (1, 1)))

    def microns(self, pixels: np.ndarray) -> np.ndarray:
        return as_points(as_xy(pixels) * (self.scale or 1))

    def pixels(self, microns: np.ndarray) -> np.ndarray:
        return as_points(as_xy(microns) / (self.scale or 1))

    def points(self, geometry: Geometry) -> np.ndarray:
        return as_points(shapely.get_coordinates(self.in_um(geometry)))

    def pieces(self, picture: Callable[[Piece], np.ndarray | None]) -> dict[Piece, list[Profile]]:
        """Those worth matching, each with its profiles."""
        if self.scale is None:
            return {}
        outlines = [p for p in shapely.get_parts([*map(self.in_um, self.tissue)] or None) if p.area]
        centres = shapely.points(as_xy(np.array([p.centre for p in self.profiles], complex)))
        traced = {outline for outline in outlines if len(outline.exterior.coords) > 5}
        strays = np.delete(centres, _nearest(outlines, centres)[0])
        outlines += list(shapely.get_parts(shapely.union_all(shapely.buffer(strays, _AROUND_UM))))
        held: list[list[Profile]] = [[] for _ in outlines]
        for profile, piece in _nearest(outlines, centres).T.tolist():
            held[piece].append(self.profiles[profile])
        pieces = list(zip(outlines, held, strict=True))
        bare = sorted((outline.area for outline, own in pieces if not own), reverse=True)
        least = max([_LEAST_PIECE_UM2, *bare[_MOST_BARE_PIECES - 1 : _MOST_BARE_PIECES]])
        arteries = np.array(self.arteries, complex)
        return {
            Piece(
                self.slide,
                outline,
                np.array([profile.centre for profile in own], complex),
                arteries[shapely.contains_xy(outline, as_xy(arteries))],
                picture,
                outline in traced,
            ): own
            for outline, own in pieces
            if own or outline.area >= least
        }


def _scaled(outline: Geometry, scale: tuple[float, float] | np.ndarray) -> Geometry:
    return shapely.transform(outline, lambda xy: xy * scale)


def _nearest(outlines: list[Polygon], points: np.ndarray) -> np.ndarray:
    """The indices of the points that lie on a piece, over those of their pieces."""
    return shapely.STRtree(outlines).query_nearest(points, _EDGE_UM, all_matches=False)
