"""Whether two pieces are sections of the same tissue, and how one lies on the other."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from napari_renal.sections.growing import grown
from napari_renal.sections.pieces import Piece
from napari_renal.sections.seeds import (
    LEAST_APART_UM,
    Seed,
    glomerulus_seeds,
    laid_on,
    outline_seeds,
    texture_seeds,
)
from napari_renal.sections.warp import Rigid, Warp

# Log10 odds. Set on the training slides of cgmh and on synthetic series.
SURE_FROM, DOUBTFUL_FROM = 2.5, 1.8
_CLICK_ERROR_UM = 30.0
_DRIFT_UM = 120.0  # of a fragment from its neighbours, between sections


class Sureness(StrEnum):
    DOUBTFUL = "doubtful"
    SURE = "sure"
    BY_PERSON = "set by a person"


@dataclass(frozen=True, eq=False)
class Match:
    first: Piece
    second: Piece
    warp: Warp
    evidence: float  # log10 of the odds against chance; infinite if a person has said so
    is_close: bool = False  # cut so near each other that they share their tubules too

    @property
    def sureness(self) -> Sureness:
        if self.evidence == np.inf:
            return Sureness.BY_PERSON
        return Sureness.SURE if self.evidence >= SURE_FROM else Sureness.DOUBTFUL

    @cached_property
    def reversed(self) -> "Match":
        return Match(self.second, self.first, self.warp.inverse, self.evidence, self.is_close)


def match_pieces(first: Piece, second: Piece, hint: Rigid | None = None) -> list[Match]:
    """None for different tissue; several if parts of a piece have moved apart.

    `hint` is how a neighbour of `first` lies on one of `second`: a section moves as one.
    A piece matches itself where two sections touch.
    """
    if first.is_pattern or second.is_pattern:
        return []
    if first.shape.area > second.shape.area:
        return [match.reversed for match in match_pieces(second, first, hint and hint.inverse)]
    matches: list[Match] = []
    failures = 0
    for seed in texture_seeds(first, second):
        if failures < 3 and not any(_explains(match, seed) for match in matches):
            match = Match(first, second, *grown(first, second, seed))
            if match.evidence >= SURE_FROM:
                matches.append(match)
            else:
                failures += 1
    if matches or first is second or first.is_schematic or second.is_schematic:
        return matches
    seeds = [*outline_seeds(first, second), *glomerulus_seeds(first, second)]
    if hint:
        centre = np.array([first.centre])
        whole = laid_on(first, second, hint, cost=-2)
        seeds.insert(0, whole or Seed(hint, centre, hint(centre), _DRIFT_UM, cost=-1))
    for seed in seeds:
        match = Match(first, second, *grown(first, second, seed))
        if match.evidence >= DOUBTFUL_FROM and _overlap(match) >= 0.5:
            matches.append(match)
            if match.evidence >= 4 * SURE_FROM:
                break
    return sorted(matches, key=lambda match: match.evidence)[-1:]


def match_landmarks(first: Piece, second: Piece, source: np.ndarray, target: np.ndarray) -> Match:
    """A person's few clicks, made exact by the tissue round them where it has enough to go by."""
    # Landmarks along a core lie nearly in line, and then fit its mirror image as well.
    ways = [Rigid.fit(source, target, mirrored) for mirrored in (False, True)]
    misfits = [float(np.abs(way(source) - target).max()) for way in ways]
    fits = [
        grown(first, second, Seed(way, source, target, _CLICK_ERROR_UM, 0))
        for way, misfit in zip(ways, misfits, strict=True)
        if misfit < min(misfits) + 3 * _CLICK_ERROR_UM
    ]
    warp, evidence, is_close = max(fits, key=lambda fit: fit[1])
    if evidence < DOUBTFUL_FROM:
        warp = Warp(source, target, ways[int(np.argmin(misfits))].mirrored)
    return Match(first, second, warp, np.inf, is_close and evidence >= DOUBTFUL_FROM)


def _explains(match: Match, seed: Seed) -> bool:
    warps = [match.warp, match.warp.inverse] if match.first is match.second else [match.warp]
    return any(
        np.median(np.abs(warp(seed.source) - seed.target)) < LEAST_APART_UM / 4 for warp in warps
    )


def _overlap(match: Match) -> float:
    """The share of the first piece that lies on the second. Crossing cores share little."""
    moved = match.warp.outline(match.first.shape).buffer(0)
    return moved.intersection(match.second.shape).area / moved.area
