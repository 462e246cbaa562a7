"""Which export a file descends from, and whether what it lacks was deleted or only left out."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from napari_renal.exchange.geojson import DETECTION_CLASSES
from napari_renal.exchange.incoming import Incoming
from napari_renal.exchange.lineage import Held, held_by, is_of_slide, recorded_exports
from napari_renal.study import SlideStore
from napari_renal.study.classes import TISSUE

_FEW_DELETIONS = 3
_DELETED_SHARE = 0.2


@dataclass(slots=True)
class Descent:
    token: str | None = None
    held: dict[str, Held] = field(default_factory=dict)
    proven: bool = False  # by the stamps of one export, rather than inferred from ids
    unrecorded: bool = False
    other_slide: bool = False


def trace(store: SlideStore, incoming: Sequence[Incoming]) -> Descent:
    tokens = Counter(entry.stamp.export for entry in incoming if entry.stamp)
    if not tokens:
        return _infer(store, incoming)
    token = tokens.most_common(1)[0][0]
    if not is_of_slide(token, store):
        return Descent(other_slide=True)
    held = held_by(store, token)
    if held is None:
        return Descent(unrecorded=True)
    return Descent(token, held, proven=len(tokens) == 1)


def _infer(store: SlideStore, incoming: Sequence[Incoming]) -> Descent:
    """QuPath 0.4 keeps ids but not stamps. Take the oldest export that fits the file best."""
    best, best_score = Descent(), (0, 0)
    named = [entry for entry in incoming if entry.has_id]
    for token in recorded_exports(store) if named else ():
        held = held_by(store, token) or {}
        shared = [entry for entry in named if entry.item.id in held]
        score = (len(shared), sum(e.version == held[e.item.id].version for e in shared))
        if score > best_score:
            best, best_score = Descent(token, held), score
    return best


def classes_left_out(held: dict[str, Held], absent_ids: Collection[str]) -> set[str | None]:
    """The classes whose absent objects may only have been left out of QuPath's export.

    QuPath exports all objects, annotations only, detections only or a selection, and the file does
    not say which. A few absences among many objects look like deletions; anything else does not.
    """
    exported = Counter(item.class_name for item in held.values())
    absent = Counter(held[key].class_name for key in absent_ids if key in held)
    left_out: set[str | None] = set()
    for kind in (exported.keys() & DETECTION_CLASSES, exported.keys() - DETECTION_CLASSES):
        mostly_absent = 2 * sum(absent[n] for n in kind) >= sum(exported[n] for n in kind)
        if mostly_absent or any(_too_many(name, absent[name], exported[name]) for name in kind):
            left_out.update(kind)
    return left_out


def _too_many(class_name: str | None, absent: int, exported: int) -> bool:
    if exported == 1:
        return bool(absent) and class_name == TISSUE
    return 2 * absent > exported or absent > max(_FEW_DELETIONS, _DELETED_SHARE * exported)
