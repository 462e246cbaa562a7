"""Images whose objects people have vouched for: what training learns from and evaluation tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import shapely
from shapely import Geometry

from napari_renal.slides import Slide
from napari_renal.study import SlideObject, SlideStore, Study


@dataclass(frozen=True)
class LabelledImage:
    name: str
    group: str  # the patient or slide: a split never parts a group
    open: Callable[[], Slide]  # calibrated; the caller closes it
    objects: Sequence[SlideObject]  # a lesion of None is not known
    complete: Mapping[str, Geometry]  # for each class, where all its objects are among `objects`
    rejected: Sequence[SlideObject] = ()  # predictions that a person deleted
    stain: str = ""
    split: str = ""


def reviewed_slides(study: Study) -> list[LabelledImage]:
    """The study's slides that hold a person's work, without any untouched prediction."""
    slides = (_reviewed(study, store) for store in study.stores() if store.pixel_size)
    return [slide for slide in slides if slide.objects or slide.complete or slide.rejected]


def _reviewed(study: Study, store: SlideStore) -> LabelledImage:
    regions = store.reviewed_regions()
    complete = {
        name: shapely.union_all([r.geometry for r in regions if r.class_name == name])
        for name in {region.class_name for region in regions if region.class_name}
    }
    objects = [
        item if item.lesion_confidence is None else replace(item, lesion=None)
        for item in store.vouched_objects()
        if item.geometry.area > 0
    ]
    record = store.record
    return LabelledImage(
        record.name,
        record.patient or record.name,
        partial(_open, study, record.name),
        objects,
        complete,
        store.journal.rejected(),
    )


def _open(study: Study, name: str) -> Slide:
    with study.store(name) as store:
        return study.open_slide(store)
