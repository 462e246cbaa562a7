"""Testing a guess by what it predicts.

From the seed outwards, the map so far predicts where the next glomerulus, artery, gap or square
of texture lies in the other piece, and how exactly. What is found there is weighed against chance,
and then refines the map. Each find is weighed before it is used, so a flexible map cannot fake it.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from napari_renal.sections.pieces import PITCH_UM, Piece, resampled
from napari_renal.sections.seeds import GLOMERULUS_ERROR_UM, Seed
from napari_renal.sections.warp import Warp, as_points, covariance

_SQUARE_UM = 110, 210  # on a fragment, and on a piece with room for enough of them
_ENOUGH_SQUARES, _MOST_SQUARES, _MOST_MARKS = 20, 250, 150
_HOPELESS = -3.0
_CLEAR_BEND_UM = 50.0


@dataclass
class _Clue:
    """A kind of thing that two sections may share. How often they do is learnt on the way."""

    sites: np.ndarray
    partners: np.ndarray | None  # where they may be found; None for texture
    error_um: float
    hits: float  # these two begin at what is expected
    tries: float

    @property
    def lasting(self) -> float:
        return self.hits / self.tries


def grown(first: Piece, second: Piece, seed: Seed) -> tuple[Warp, float, bool]:
    """The map, log10 of the odds that the two are the same tissue, and whether texture lasts."""
    ours = first.glomeruli[~np.isin(first.glomeruli, seed.source)]
    theirs = second.glomeruli[~np.isin(second.glomeruli, seed.target)]
    squares, side = _squares(first) if second.texture is not None else (np.empty(0, complex), 0)
    gaps = first.gaps if second.texture is not None else np.empty(0, complex)  # unseen, not absent
    clues = [
        _Clue(_thinned(ours), theirs, GLOMERULUS_ERROR_UM, 1.4, 2),
        _Clue(_thinned(first.arteries), second.arteries, 25, 1, 2),
        _Clue(gaps, second.gaps, 25, 1, 2),
        # Texture lasts from one section to the next, but not from one level to the next.
        _Clue(squares, None, 10, 0.5, 1.5),
    ]
    kinds = np.repeat(np.arange(len(clues)), [len(clue.sites) for clue in clues])
    # Each square's neighbours tell how it has turned and stretched.
    steps = squares + PITCH_UM, squares + 1j * PITCH_UM
    belief = _Belief(np.concatenate([*(clue.sites for clue in clues), *steps, seed.source]), seed)
    finds: list[tuple[complex, complex, bool]] = []  # here, there, and whether it is texture
    waiting, evidence = np.ones(len(kinds), bool), 0.0
    while waiting.any() and evidence > _HOPELESS:
        site = int(np.where(waiting, belief.variance[: len(kinds)], np.inf).argmin())
        waiting[site], expected, clue = False, belief.mean[site], clues[kinds[site]]
        if not second.holds(expected):
            continue
        variance = belief.variance[site] + clue.error_um**2
        if clue.partners is None:
            frame = site + len(squares) * np.arange(3)
            sites = belief.sites[frame], belief.mean[frame]
            found, density = _find_square(first, second, *sites, side, variance)
        else:
            found, density = _find_mark(second, clue.partners, expected)
        fit = math.exp(-(abs(found - expected) ** 2) / (2 * variance)) / (2 * math.pi * variance)
        odds = clue.lasting * fit / density
        evidence += math.log10(odds + 1 - clue.lasting)
        if is_hit := odds > 2 * (1 - clue.lasting):
            belief.learn(site, found, clue.error_um)
            finds.append((belief.sites[site], found, clue.partners is None))
            if clue.partners is not None:
                clue.partners = clue.partners[clue.partners != found]
        clue.hits, clue.tries = clue.hits + is_hit, clue.tries + 1
        if clue.partners is None and clue.tries > 16 and clue.lasting < 0.15:
            waiting[kinds == kinds[site]] = False
    if len(finds) < 3 or seed.error_um <= GLOMERULUS_ERROR_UM:
        finds += [
            (here, there, False) for here, there in zip(seed.source, seed.target, strict=True)
        ]
    source, target, is_texture = map(np.array, zip(*finds, strict=True))
    if not (is_close := bool(clues[-1].hits > 4 and clues[-1].lasting > 0.5)):
        target[is_texture] = _without_bends(source[is_texture], target[is_texture])
    return Warp(source, target, seed.rigid.mirrored), evidence - seed.cost, is_close


def _without_bends(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Where most squares are lost, some finds are wrong too: trust them only for clear bends."""
    if len(source) < _ENOUGH_SQUARES:
        return target
    terms = np.column_stack([np.ones(len(source)), source.real, source.imag])
    stretched = terms @ np.linalg.lstsq(terms, target, rcond=None)[0]
    return stretched if np.median(np.abs(stretched - target)) < _CLEAR_BEND_UM else target


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // _MOST_MARKS + 1]


class _Belief:
    """Where each site lies in the other piece: a Gaussian process that learns a site at a time."""

    def __init__(self, sites: np.ndarray, seed: Seed) -> None:
        self.sites, self._centre = sites, seed.source.mean()
        self.mean = seed.rigid(sites)
        self.variance = covariance(sites, sites, self._centre)
        self._learnt, self._count = np.empty((len(sites), len(sites))), 0
        for site, target in enumerate(seed.target, len(sites) - len(seed.target)):
            self.learn(site, target, seed.error_um)

    def learn(self, site: int, target: complex, error_um: float) -> None:
        known = self._learnt[: self._count]
        shared = covariance(self.sites, self.sites[site], self._centre) - known[:, site] @ known
        spread = math.sqrt(shared[site] + error_um**2)
        self._learnt[self._count] = gain = shared / spread
        self._count += 1
        self.mean = self.mean + gain * (target - self.mean[site]) / spread
        self.variance = np.maximum(self.variance - gain**2, 0)


def _squares(piece: Piece) -> tuple[np.ndarray, int]:
    """The centres of squares that do not overlap, and their side in pixels."""
    if piece.texture is None:
        return np.empty(0, complex), 0
    step = float(np.clip((piece.shape.area / _ENOUGH_SQUARES) ** 0.5, *_SQUARE_UM))
    step = max(step, (piece.shape.area / _MOST_SQUARES) ** 0.5)
    left, top, right, bottom = piece.shape.bounds
    grid = np.meshgrid(np.arange(left, right, step), np.arange(top, bottom, step))
    centres = as_points(np.stack(grid, axis=-1)).ravel() + step * (0.5 + 0.5j)
    inner = piece.holds(centres[:, None] + 50 * np.array([1, 1j, -1, -1j])).all(axis=1)
    return centres[inner], min(int(step / PITCH_UM), 49)


def _find_square(
    first: Piece, second: Piece, here: np.ndarray, there: np.ndarray, side: int, variance: float
) -> tuple[complex, float]:
    """The place that looks most like the square, and the density of such places by chance."""
    reach = int(np.clip(3 * variance**0.5, 150, 400) / PITCH_UM)

    def cut(piece: Piece, frame: np.ndarray, size: int) -> np.ndarray:
        assert piece.texture is not None
        corner = frame - (size - 1) / 2 * (frame[1] + frame[2] - 2 * frame[0])
        return resampled(piece.texture, piece.pixels(corner), (size, size))

    window = cut(second, there, side + 2 * reach)
    likeness = cv2.matchTemplate(window, cut(first, here, side), cv2.TM_CCORR)
    _, best, _, (column, row) = cv2.minMaxLoc(likeness)
    if best <= 0:  # blank, as in a drawing
        return complex(np.inf), 1.0
    found = there[0] + (there[1:] - there[0]) @ np.array([column - reach, row - reach])
    on_tissue = np.count_nonzero(window[side // 2 :, side // 2 :][: len(likeness), : len(likeness)])
    return found, 1 / (PITCH_UM**2 * max(int(on_tissue), 1))


def _find_mark(piece: Piece, free: np.ndarray, expected: complex) -> tuple[complex, float]:
    """The nearest one, and how thick its like lie there: they come in clusters."""
    if not len(free):
        return complex(np.inf), 1.0
    distances = np.abs(free - expected)
    nearby = np.count_nonzero(distances < 500) / 0.6e6
    return free[distances.argmin()], max(nearby, len(free) / piece.shape.area, 2e-6)
