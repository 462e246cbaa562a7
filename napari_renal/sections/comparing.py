"""Comparing a biopsy's pieces with each other, and keeping the results in its slides' stores."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from shapely import Point

from napari_renal.errors import SlideError, StudyError
from napari_renal.sections.matching import SURE_FROM, Match, match_pieces
from napari_renal.sections.pieces import Piece
from napari_renal.sections.warp import Rigid, Warp, as_points, as_xy
from napari_renal.slides import Slide
from napari_renal.study import SlideStore, Study

_METHOD = 5  # raise it when matching changes, so that stored results are worked out again
# A piece is tried against so many of a series, and no more once it has matched so many.
_MOST_TRIES, _ENOUGH_MATCHES = 8, 3
_TRIES_ONCE_PLACED = 3  # against each further series, to which it can belong only in part
_MOST_SERIES = 48
_GLASS_UM = 75_000  # a larger piece has a mistyped pixel size, and its picture would fill memory


class Comparer(ExitStack):
    """Saves what it has worked out when it is closed."""

    def __init__(self, study: Study, stores: Mapping[str, SlideStore]) -> None:
        super().__init__()
        self._study, self._stores = study, stores
        self._known = {name: store.matches.comparisons() for name, store in stores.items()}
        self._fingerprints = {name: store.record.fingerprint for name, store in stores.items()}
        self._slides: dict[str, Slide | None] = {}
        self._pieces: dict[str, set[str]] = defaultdict(set)
        self._pictures: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._results: dict[str, dict[tuple[str, str], Any]] = defaultdict(dict)
        # Pieces keep hold of this object, which must not keep slides and their tiles alive.
        for large in (self._slides, self._known, self._pictures, self._results):
            self.callback(large.clear)
        self.callback(self._save)

    def picture(self, piece: Piece) -> np.ndarray | None:
        left, top, right, bottom = piece.outline.bounds
        if max(right - left, bottom - top) > _GLASS_UM:
            return None
        store = self._stores[piece.slide]
        if png := store.matches.picture(piece.key):
            return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
        with suppress(SlideError):  # outlines and glomeruli still tell
            if piece.slide not in self._slides:
                self._slides[piece.slide] = None
                self._slides[piece.slide] = self.enter_context(self._study.open_slide(store))
            if slide := self._slides[piece.slide]:
                picture = piece.photograph(slide, store.require_pixel_size())
                slide.forget_coarser(0)  # the next piece lies elsewhere
                self._pictures[piece.slide][piece.key] = cv2.imencode(".png", picture)[1].tobytes()
                return picture
        return None

    def all_matches(self, pieces: Sequence[Piece]) -> list[Match]:
        """Each piece is tried against a few of each series, so the work grows with their number."""
        # The large come first: they are the surest, and tell where their small neighbours lie.
        pieces = sorted(pieces, key=lambda piece: -piece.shape.area)
        series, matches = DisjointSet(), list[Match]()
        for piece in pieces:
            self._pieces[piece.slide].add(piece.key)
            groups = defaultdict(list)
            for other in list(series)[::-1]:  # those nearest in size come first
                groups[series[other]].append(other)
            series.add(piece)
            found = self._compare(piece, piece, None)
            hints, tries = _Hints(piece, matches), _MOST_TRIES
            for group in list(groups.values())[:_MOST_SERIES]:
                hits = 0
                for other in group[:tries]:
                    new = self._compare(piece, other, hints.on(other))
                    found += new
                    if any(match.evidence >= SURE_FROM for match in new):
                        series.merge(piece, other)
                        if (hits := hits + 1) == _ENOUGH_MATCHES:
                            tries = _TRIES_ONCE_PLACED
                            break
            matches += found
        sure = [match for match in matches if match.evidence >= SURE_FROM]
        # Now that all sure matches are known, a neighbour's may settle a doubtful one.
        for match in matches:
            is_open = not series.connected(match.first, match.second)
            if is_open and (hint := _Hints(match.first, sure).on(match.second)):
                for settled in self._compare(match.first, match.second, hint):
                    if settled.evidence >= SURE_FROM:
                        series.merge(settled.first, settled.second)
                        sure.append(settled)
        return sure + _standing_doubts(matches, series)

    def _compare(self, first: Piece, second: Piece, hint: Rigid | None) -> list[Match]:
        # Outlines alone may repeat from slide to slide, as when a file is imported for several.
        other = self._fingerprints[second.slide], second.key, "hinted" if hint else "alone"
        pair = first.key, " ".join(other)
        marks = first.glomeruli, first.arteries, second.glomeruli, second.arteries
        grounds = np.concatenate([*marks, [_METHOD]])
        basis = hashlib.sha256(grounds.tobytes()).hexdigest()[:16]
        known = self._known[first.slide].get(pair)
        if known and known["basis"] == basis:
            return [_restored(first, second, saved) for saved in known["matches"]]
        matches = match_pieces(first, second, hint)
        if first.texture is not None and second.texture is not None:
            saved = [_saved(match) for match in matches]
            self._results[first.slide][pair] = {"basis": basis, "matches": saved}
            return [_restored(first, second, each) for each in saved]  # as they will be read
        return matches

    def _save(self) -> None:
        for name in {*self._pictures, *self._results}:
            with suppress(StudyError):  # a read-only study can still be measured
                new = self._pictures[name], self._results[name]
                self._stores[name].matches.save(self._pieces[name], *new)


def _standing_doubts(matches: Sequence[Match], series: DisjointSet) -> list[Match]:
    """If two series were one, many of their sections would look alike, and not just one pair."""
    between = defaultdict(list)
    for match in matches:
        if len(pair := frozenset((series[match.first], series[match.second]))) == 2:
            between[pair].append(match)
    return [
        match
        for pair, doubts in between.items()
        if 3 * len(doubts) >= math.prod(min(series.subset_size(one), 3) for one in pair)
        for match in doubts
    ]


class _Hints:
    """The pieces of a section stay together: one lies on its twin much as its neighbour does."""

    def __init__(self, piece: Piece, matches: Sequence[Match]) -> None:
        sure = (match for match in matches if match.evidence >= SURE_FROM)
        ways = (way for match in sure for way in (match, match.reversed))
        self._ways = [way for way in ways if way.first.slide == piece.slide]
        centre = np.array(piece.centre)
        self._landings = np.array([way.warp.rigid(centre) for way in self._ways], complex)
        self._reaches = 100 + 0.1 * abs(centre - [way.first.centre for way in self._ways])

    def on(self, other: Piece) -> Rigid | None:
        left, top, right, bottom = other.shape.bounds
        size = math.hypot(right - left, bottom - top)
        best, hint = 0.0, None
        for index in np.flatnonzero(abs(self._landings - other.centre) < self._reaches + size):
            way = self._ways[index]
            if way.second.slide == other.slide and other not in (way.first, way.second):
                miss = other.shape.distance(Point(as_xy(self._landings[index])))
                if (nearness := 1 - miss / self._reaches[index]) > best:
                    best, hint = nearness, way.warp.rigid
        return hint


def _saved(match: Match) -> list[Any]:
    ends = (as_xy(points).round(1).tolist() for points in (match.warp.source, match.warp.target))
    return [*ends, match.warp.mirrored, round(match.evidence, 2), match.is_close]


def _restored(first: Piece, second: Piece, saved: list[Any]) -> Match:
    source, target, mirrored, *standing = saved
    warp = Warp(as_points(np.array(source)), as_points(np.array(target)), mirrored)
    return Match(first, second, warp, *standing)
