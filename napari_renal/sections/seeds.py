"""First guesses at how one piece might lie on another. `growing` puts each to the test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from napari_renal.sections.pieces import Piece
from napari_renal.sections.warp import Rigid, as_xy

# Two profiles in one piece are the same structure only if two sections touch.
LEAST_APART_UM = 500.0
GLOMERULUS_ERROR_UM = 15.0
_MOST_STRAIN = 0.15
# A SIFT descriptor is 4 × 4 cells of 8 directions. This order is that of its mirror image.
_MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True, slots=True)
class Seed:
    rigid: Rigid
    source: np.ndarray
    target: np.ndarray
    error_um: float
    cost: float  # log10 of the number of guesses that it was the best of


def texture_seeds(first: Piece, second: Piece) -> Iterator[Seed]:
    """Spots that look alike and agree on the turn. A torn piece gives a seed for each part."""
    ours, theirs = first.features, second.features
    if ours is None or theirs is None:
        return
    groups, own, other = [], ours.descriptors, theirs.descriptors
    for mirrored in (False, True):
        likeness = (own[:, _MIRROR] if mirrored else own) @ other.T
        if first is second:
            likeness[np.abs(ours.points[:, None] - ours.points) < LEAST_APART_UM] = 0
        rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
        nearest = 1 - likeness[rows, best]
        likeness[rows, best] = 0
        ratio = (nearest + 0.005) / (1.005 - likeness.max(axis=1))
        rows = np.argsort(ratio)[:200]
        rows = rows[ratio[rows] < 0.8]
        rows = rows[np.sort(np.unique(theirs.points[best[rows]].round(-1), return_index=True)[1])]
        source, target = ours.points[rows], theirs.points[best[rows]]
        headings = ours.headings[rows]
        turns = theirs.headings[best[rows]] / (headings.conj() if mirrored else headings)
        steps = (source - source[:, None]).conj() if mirrored else source - source[:, None]
        misfit = np.abs(turns[:, None] * steps - (target - target[:, None]))
        agree = (misfit < 20 + 0.2 * np.abs(steps)) & (np.abs(steps) < 1200)
        agree &= np.abs(turns - turns[:, None]) < 0.4
        while len(agree) and (group := agree[agree.sum(axis=1).argmax()].copy()).sum() >= 4:
            groups.append((source[group], target[group], mirrored))
            agree[:, agree[group].any(axis=0)] = False
    for source, target, mirrored in sorted(groups, key=lambda group: -len(group[0]))[:12]:
        rigid = Rigid.fit(source, target, mirrored)
        best = np.argsort(np.abs(rigid(source) - target))[:4]
        yield Seed(rigid, source[best], target[best], 20, 4)


def glomerulus_seeds(first: Piece, second: Piece) -> Iterator[Seed]:
    """Two glomeruli laid on two that are as far apart, where their neighbours then meet too."""
    ours, theirs = first.glomeruli, second.glomeruli
    if min(len(ours), len(theirs)) < 3:
        return
    a, b = _neighbours(ours, 3)
    a, b = (ends[:: len(ends) // 90 + 1] for ends in (a, b))
    c, d = _neighbours(theirs, 7)
    span, other = np.abs(ours[a] - ours[b])[:, None], np.abs(theirs[c] - theirs[d])
    i, j = np.nonzero(np.abs(span - other) < 25 + 0.12 * span)
    if not len(i):
        return
    source = np.column_stack([ours[a], ours[b]])[i]
    target = np.column_stack([theirs[c], theirs[d]])[j]
    middle = source.mean(axis=1, keepdims=True)
    around = KDTree(as_xy(ours)).query(as_xy(middle[:, 0]), min(len(ours), 10))[1]
    steps, tree, scores = ours[around] - middle, KDTree(as_xy(theirs)), []
    for mirrored in (False, True):
        along = np.diff(source).conj() if mirrored else np.diff(source)
        turn = np.exp(1j * np.angle(np.diff(target) * along.conj()))
        landed = turn * (steps.conj() if mirrored else steps) + target.mean(axis=1, keepdims=True)
        spread = 20 + 0.06 * np.abs(steps)
        miss = tree.query(as_xy(landed))[0] / spread
        scores.append(np.log(0.3 + (160 / spread) ** 2 * np.exp(-(miss**2) / 2)).sum(axis=1))
    cost = float(np.log10(2 * len(i) / len(a) + 1))
    for best in np.argsort(-np.concatenate(scores))[:4].tolist():
        mirrored, row = best >= len(i), best % len(i)
        rigid = Rigid.fit(source[row], target[row], mirrored)
        yield Seed(rigid, source[row], target[row], GLOMERULUS_ERROR_UM, cost + 1)


def outline_seeds(first: Piece, second: Piece) -> Iterator[Seed]:
    """The ways in which two pieces of like size and shape cover each other."""
    if not _comparable(first, second):
        return
    ours, theirs = first.rim(64) - first.centre, second.rim(64) - second.centre
    fits = []
    for mirrored in (False, True):
        own = ours.conj() if mirrored else ours
        axis = np.angle((theirs**2).sum() * (own**2).sum().conjugate()) / 2
        is_long = abs((own**2).sum()) > 0.4 * (abs(own) ** 2).sum()
        turns = np.exp(1j * (axis + np.linspace(0, 2 * np.pi, 2 if is_long else 12, False)))
        centre = np.conj(first.centre) if mirrored else first.centre
        starts = [Rigid(turn, second.centre - turn * centre, mirrored) for turn in turns]
        turned = turns[:, None] * own
        misfits = np.abs(turned - theirs[_nearest(turned, theirs)]).mean(axis=1)
        fits += [(misfit, start) for misfit, start in zip(misfits, starts, strict=True)]
    for misfit, start in sorted(fits, key=lambda fit: fit[0])[:4]:
        if misfit < 0.2 * first.shape.area**0.5 and (seed := laid_on(first, second, start, 0)):
            yield seed


def laid_on(first: Piece, second: Piece, start: Rigid, cost: float) -> Seed | None:
    """Slide and stretch one outline from `start` onto the other. None unless it then covers it."""
    if not _comparable(first, second):
        return None
    ours, theirs = first.rim(128), second.rim(512)
    moved = start(ours)
    along = ours - ours.mean()
    affine = np.column_stack([np.ones(len(ours)), along.real, along.imag])
    for step in range(12):
        # Each outline pulls at the other, or the smaller would settle inside the larger.
        forth, back = _nearest(moved, theirs), _nearest(theirs[::4], moved)
        rows, goals = np.append(np.arange(len(ours)), back), np.append(theirs[forth], theirs[::4])
        if step < 4:
            moved = Rigid.fit(ours[rows], goals, start.mirrored)(ours)
        else:
            terms = affine[rows]
            moved = affine @ np.linalg.solve(terms.T @ terms, terms.T @ goals)
    rigid = Rigid.fit(ours, moved, start.mirrored)
    strain = np.abs(rigid(ours) - moved).mean() / np.abs(along).mean()
    if strain > _MOST_STRAIN:
        return None
    outline = shapely.LinearRing(as_xy(moved))
    misfit = np.mean(
        [
            shapely.distance(shapely.points(as_xy(moved)), second.shape.exterior),
            shapely.distance(shapely.points(as_xy(theirs[::4])), outline),
        ]
    )
    if misfit > 0.4 * first.shape.area / first.shape.length:
        return None
    # Of two real pieces that are merely of one size, 19 in 20 miss by over 0.5 % of the outline.
    cost += float(np.clip(250 * misfit / first.shape.length - 1, 0, 1))
    return Seed(rigid, ours[::16], moved[::16], 20 + 1.5 * float(misfit), cost)


def _nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Indices in `among`. For a few hundred, one product of matrices is quicker than a tree."""
    points, among = points - among[0], among - among[0]  # small enough for single precision
    ours = np.stack([points.real, points.imag, np.ones(points.shape)], axis=-1, dtype=np.float32)
    theirs = np.array([-2 * among.real, -2 * among.imag, abs(among) ** 2], np.float32)
    return (ours @ theirs).argmin(axis=-1)


def _comparable(first: Piece, second: Piece) -> bool:
    is_alike = 0.7 < first.shape.area / second.shape.area < 1 / 0.7
    return is_alike and first.has_true_edge and second.has_true_edge


def _neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index beside that of each of its nearest others."""
    near = KDTree(as_xy(points)).query(as_xy(points), min(len(points), count + 1))[1][:, 1:]
    return np.repeat(np.arange(len(points)), near.shape[1]), near.ravel()
