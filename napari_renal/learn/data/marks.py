"""Points and strokes that say what lies under them, and nothing of where it ends."""

from typing import NamedTuple

import shapely
from shapely import Geometry

from napari_renal.study import SlideObject, SlideStore
from napari_renal.study.classes import INTERSTITIUM, TUBULE, Ground

_SOLID = (Ground.TUBULE, Ground.NEITHER)  # what interstitium is not
_OTHER = "Other"


class Mark(NamedTuple):
    geometry: Geometry
    class_name: str
    is_in: bool  # whether the place belongs to the class


def marks_of(store: SlideStore, vouched: list[SlideObject]) -> list[Mark]:
    """From scribbles, imported points and lines, strokes of interstitium and an audit."""
    vocabulary = store.vocabulary
    solid = [name for name, record in vocabulary.items() if record.ground in _SOLID]
    said = [(shapely.Point(xy), answer) for xy, answer in store.audits.answers("fibrosis").items()]
    said += [
        (item.geometry, vocabulary.kind(item.class_name) or "")
        for item in vouched
        if not item.geometry.area or vocabulary.is_a(item.class_name, INTERSTITIUM)
    ]
    marks = []
    for item in store.scribbles():
        if not item.excluded:
            said.append((item.geometry, vocabulary.kind(item.class_name) or ""))
        elif item.class_name is not None:
            marks.append(Mark(item.geometry, item.class_name, is_in=False))
    for place, name in said:
        if name == INTERSTITIUM:
            marks += [Mark(place, other, is_in=False) for other in solid]
        elif name in vocabulary:
            marks.append(Mark(place, name, is_in=True))
        elif name == _OTHER:
            marks.append(Mark(place, TUBULE, is_in=False))
    return marks
