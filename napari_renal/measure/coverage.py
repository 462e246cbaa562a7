"""Where each class was really looked for."""

import shapely
from shapely import Geometry

from napari_renal.study import Run, SlideObject, SlideStore
from napari_renal.study.classes import TISSUE


def assessed_areas(store: SlideStore) -> dict[str, Geometry]:
    """`store.assessed` for each class, less the tissue that was outlined only after the runs.

    Models skip the glass. Tissue that a person adds later would otherwise count as analysed and
    found empty, which reads as pure fibrosis.
    """
    tissue = _TissueHistory(store)
    areas: dict[str, list[Geometry]] = {}
    for run in store.runs.all():
        looked_at = store.runs.coverage(run)
        if TISSUE not in run.classes and not (added := tissue.added_after(run)).is_empty:
            looked_at = looked_at.difference(added)
        for name in run.classes:
            areas.setdefault(name, []).append(looked_at)
    for region in store.reviewed_regions():
        if region.class_name:
            areas.setdefault(region.class_name, []).append(region.geometry)
    return {name: shapely.union_all(parts) for name, parts in areas.items()}


class _TissueHistory:
    def __init__(self, store: SlideStore) -> None:
        self._pieces = [
            (piece, [] if piece.is_prediction else store.journal.history(piece.id))
            for piece in store.objects(classes=[TISSUE])
        ]
        # What the model outlined before a person split, merged or deleted it.
        self._replaced = store.journal.overruled() if any(e for _, e in self._pieces) else []

    def added_after(self, run: Run) -> Geometry:
        earlier, changed = list(self._replaced), []
        for piece, edits in self._pieces:
            later = [edit for edit in edits if edit.time > run.time]
            earlier += later[0].before if later else [piece]
            changed += [piece] if later else []
        if not changed or (before := _tissue_area(earlier)).is_empty:
            return shapely.Polygon()  # with no tissue to guide it, a model looks everywhere
        return _tissue_area(changed).difference(before)


def _tissue_area(objects: list[SlideObject]) -> Geometry:
    return shapely.union_all([item.geometry for item in objects if item.class_name == TISSUE])
