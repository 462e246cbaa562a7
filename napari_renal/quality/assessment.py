"""Which doubts the stored checks raise. They are about models' work, never about people's."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.quality.doubts import Doubt, Fault
from napari_renal.quality.evidence import Evidence
from napari_renal.quality.patches import PATCH_UM
from napari_renal.slides import Modality
from napari_renal.study import Run, SlideStore, polygonal
from napari_renal.study.classes import (
    ARTERY,
    GLOMERULUS,
    LUMEN,
    NUCLEUS,
    TISSUE,
    TUBULE,
    TUFT,
    UNRECOGNISED,
    VEIN_OR_TEAR,
)
from napari_renal.study.outlines import union

STRUCTURES = (TUBULE, TUFT, ARTERY, LUMEN, VEIN_OR_TEAR)
KIDNEY = (GLOMERULUS, *STRUCTURES, NUCLEUS)
# The coarsest pixel, in µm, at which they are outlined.
COARSEST_UM = (
    (3.3, "any structure", KIDNEY),
    (2.2, "tubules, arteries and nuclei", (*STRUCTURES, NUCLEUS)),
    (1.5, "nuclei", (NUCLEUS,)),
)
MOUSE_SCALE = 0.6  # its structures need pixels that much finer
NOTABLE_UNRECOGNISED, MOST_UNRECOGNISED = 0.1, 0.5
MOUSE_GLOMERULUS_UM = 110  # a human's median diameter is above this, and a mouse's below
_LEAST_GLOMERULI = 3
_SPECK_UM2 = 2 * PATCH_UM**2  # no more than this is usually dust
_LEAST_CHECKED = 0.9


def quality_doubts(store: SlideStore) -> list[Doubt]:
    """From the store alone, with the most basic fault first."""
    runs = store.coverage.runs()
    if not runs or store.record.modality != Modality.BRIGHTFIELD or not store.pixel_size:
        return []
    pieces = [item for item in store.objects(classes=[TISSUE]) if item.geometry.area]
    if not pieces and not store.assessed(TISSUE).is_empty:
        return [Doubt(Fault.NO_TISSUE, "no tissue was found")]
    kept, excluded = (union(p.geometry for p in pieces if p.excluded is f) for f in (False, True))
    ground = kept.difference(excluded) if pieces else shapely.box(*store.region.bounds)
    return list(_Assessment(store, runs, polygonal(ground)).doubts()) if ground.area else []


class _Assessment:
    def __init__(self, store: SlideStore, runs: Sequence[Run], ground: Geometry) -> None:
        self._store, self._ground = store, ground
        # Regions, such as the tissue, are coarse enough to survive what spoils structures.
        modelled = {name for run in runs for name in run.classes}
        self._things = sorted(n for n in modelled if not store.vocabulary.record(n).is_region)
        self._runs = [run for run in runs if set(run.classes).intersection(self._things)]
        self._size = store.require_pixel_size()
        self._overruled = store.checks.overruled()

    def doubts(self) -> Iterator[Doubt]:
        patches = self._store.checks.patches()
        evidence = Evidence(patches, self._ground) if patches else None
        if evidence:
            yield from self._resolution()
            yield from self._seen(evidence)
        yield from self._unrecognised()
        looked = union(run.region for run in self._runs).intersection(self._ground)
        readable_px = looked.difference(self._store.runs.unreadable()).area
        if (evidence.checked_px if evidence else 0) < _LEAST_CHECKED * readable_px:
            yield Doubt(Fault.UNCHECKED, "the quality checks have not run")

    def _seen(self, evidence: Evidence) -> Iterator[Doubt]:
        """A fault of the whole slide misleads the network about the rest, so it stands alone."""
        for check in (self._organ, self._pixel_size, self._species):
            if doubt := check(evidence):
                yield self._unless_overruled(doubt)
                if doubt.fault not in self._overruled:
                    yield from self._where(evidence, Fault.FOCUS)
                    return
        yield from self._where(evidence, Fault.FOCUS, Fault.FOLD, Fault.INK)
        if not self._organ(evidence):
            yield from self._where(evidence, Fault.UNFAMILIAR)

    def _where(self, evidence: Evidence, *faults: Fault) -> Iterator[Doubt]:
        kinds = {
            Fault.FOCUS: (evidence.blurred, "is out of focus"),
            Fault.FOLD: (lambda: evidence.marked("fold"), "is in or beside a fold"),
            Fault.INK: (lambda: evidence.marked("ink"), "is under or beside ink"),
            Fault.UNFAMILIAR: (evidence.unfamiliar, "is unlike the kidney that the models know"),
        }
        for fault in faults:
            flagged, words = kinds[fault]
            area = polygonal(evidence.area(flagged()).intersection(self._ground))
            if area.area > min(_SPECK_UM2 / self._size.area_um2, self._ground.area / 10):
                classes = KIDNEY if fault is Fault.UNFAMILIAR else (*KIDNEY, *self._things)
                finding = f"{self._percent(area)} of the tissue {words}"
                yield self._unless_overruled(Doubt(fault, finding, classes, area))

    def _unless_overruled(self, doubt: Doubt) -> Doubt:
        return doubt.overruled() if doubt.fault in self._overruled else doubt

    def _resolution(self) -> Iterator[Doubt]:
        pixel_um, is_a = self._size.mean_um, self._store.vocabulary.is_a
        scale = MOUSE_SCALE if self._store.record.species == "mouse" else 1
        for most_um, words, classes in COARSEST_UM:
            matters = classes is KIDNEY or any(
                is_a(own, n) for own in self._things for n in classes
            )
            if pixel_um > most_um * (scale if TUBULE in classes else 1) and matters:
                finding = f"at {pixel_um:.2g} µm per pixel, the scan is too coarse for {words}"
                yield Doubt(Fault.RESOLUTION, finding, classes)
                return

    def _organ(self, evidence: Evidence) -> Doubt | None:
        if not evidence.is_another_organ():
            return None
        finding = "the tissue is unlike the kidney that the models know"
        return Doubt(Fault.UNFAMILIAR, finding, KIDNEY)

    def _pixel_size(self, evidence: Evidence) -> Doubt | None:
        stated_um = self._size.mean_um  # which may have been corrected since the check
        likely_um = evidence.pixel_um / 2 ** evidence.mean("doublings")
        if not evidence.side("doublings", math.log2(stated_um / evidence.pixel_um)):
            return None
        finding = (
            f"the structures are too {'large' if stated_um > likely_um else 'small'} for a pixel "
            f"size of {stated_um:.3g} µm, and suggest about {likely_um:.2g}"
        )
        return Doubt(Fault.PIXEL_SIZE, finding, (*KIDNEY, *self._things))

    def _species(self, evidence: Evidence) -> Doubt | None:
        """The glomeruli's size has a say, since the network knows few laboratories' mice."""
        side = evidence.side("mouse")
        likely, stated = ("mouse", "human") if side > 0 else ("human", "mouse")
        wrong = [run for run in self._runs if run.settings.get("species") == stated]
        if not (side and wrong):
            return None
        least = _LEAST_GLOMERULI if likely == "human" else 1  # one large one rules out a mouse
        if self._has_large_glomeruli(least) != (likely == "human"):
            return None
        finding = f"the tissue looks like {likely} kidney, but was analysed as {stated}"
        return Doubt(Fault.SPECIES, finding, [n for r in wrong for n in r.classes if n in KIDNEY])

    def _has_large_glomeruli(self, least: int) -> bool:
        areas_px = shapely.area([o.geometry for o in self._store.objects(classes=[GLOMERULUS])])
        if np.count_nonzero(areas_px) < least:
            return False
        area_um2 = np.median(areas_px[areas_px > 0]) * self._size.area_um2
        return 2 * math.sqrt(area_um2 / math.pi) > MOUSE_GLOMERULUS_UM

    def _unrecognised(self) -> Iterator[Doubt]:
        """Such ground is in no denominator anyway. Too much of it, and the rest is no sample."""
        found = [o.geometry for o in self._store.objects(classes=[UNRECOGNISED]) if o.is_prediction]
        least_px = NOTABLE_UNRECOGNISED * self._ground.area
        if shapely.area(found).sum() <= least_px:
            return
        area = polygonal(union(found).intersection(self._ground))
        if area.area > least_px:
            finding = f"the model does not recognise {self._percent(area)} of the tissue"
            is_most = area.area > MOST_UNRECOGNISED * self._ground.area
            yield Doubt(Fault.UNRECOGNISED, finding, STRUCTURES if is_most else ())

    def _percent(self, area: Geometry) -> str:
        share = area.area / self._ground.area
        return f"{100 * share:.0f} %" if share >= 0.01 else "under 1 %"
