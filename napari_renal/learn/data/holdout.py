"""Setting validation ground aside, once, so that no version of a model ever trains on it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import DataError
from napari_renal.learn.data.labelled import LabelledImage, reviewed_slides
from napari_renal.measure.patients import slide_patients
from napari_renal.models import Card
from napari_renal.segment.lesion_labels import is_judged
from napari_renal.study import Origin, Review, SlideObject, Study, polygonal
from napari_renal.study.classes import BUILT_IN
from napari_renal.study.shapes import without
from napari_renal.study.species import OneSpecies, one_species

SETTING = "validation"  # for each model's name, the role of each slide
TRAINING, VALIDATION = "train", "validation"
MIN_OBJECTS = 3
MIN_CORRECTIONS = 30  # with fewer, the part set aside would be too small to show anything
_SHARE = 0.25
_FOLDS = 3
_GAP_PX = 32  # model pixels between the two parts of one slide
_FAR = 1e9
_EVERYWHERE = shapely.box(-_FAR, -_FAR, _FAR, _FAR)
# One of these can span the image, so it is cut rather than left out.
_SPRAWLING = [record.name for record in BUILT_IN if record.is_region]
Role = Any  # TRAINING, VALIDATION, or for a slide that is cut in two, each of those with a box


@dataclass(frozen=True)
class Split:
    training: list[LabelledImage]
    validation: list[LabelledImage]

    @property
    def shares_patients(self) -> bool:
        return bool({i.group for i in self.training} & {i.group for i in self.validation})


def split_study(study: Study, card: Card, images: Sequence[LabelledImage]) -> Split:
    """Give newly reviewed slides a role for good, and divide the images by their roles.

    While corrections are few, all are learnt from, and the validation set may be empty.
    """
    roles, patients = recorded_roles(study, card.name), slide_patients(study)
    groups = {name: patients.get(name) or name for name in roles}
    groups |= {image.name: image.group for image in images}
    is_few = sum(map(correction_count, images)) < MIN_CORRECTIONS and not card.whole_slide
    if is_few:
        by_group = _group_roles(roles, groups)
        roles = {image.name: by_group.get(image.group, TRAINING) for image in images} | roles
    else:
        roles = _assigned(card, images, roles, groups)
    split = divide(images, roles)
    # A patient may have been entered after one of their slides was trained on.
    by_group = _group_roles(roles, groups)
    unseen = [
        image
        for image in split.validation
        if roles[image.name] != VALIDATION or by_group[image.group] == VALIDATION
    ]
    split = Split(split.training, unseen if _is_enough(card, unseen) else split.validation)
    _check(card, split.training, "learn from", "Correct more regions and mark them reviewed.")
    study.change_setting(SETTING, lambda known: (known or {}) | {card.name: roles})
    return split


def split_index(card: Card, images: Sequence[LabelledImage]) -> Split:
    """The index's validation rows; without any, one group in seven, chosen by its name."""
    groups = {image.name: image.group for image in images}
    roles: dict[str, Role] = {i.name: VALIDATION for i in images if i.split == VALIDATION}
    if not roles:
        roles = {n: VALIDATION for n, g in groups.items() if zlib.crc32(g.encode()) % 7 == 0}
        aside = [image for image in images if image.name in roles]
        if len(aside) == len(images) or not _is_enough(card, aside):
            roles = _assigned(card, images, {}, groups)
    split = divide(images, roles)
    remedy = "Add labelled rows with split = train and split = validation."
    _check(card, split.training, "learn from", remedy)
    _check(card, split.validation, "validate on", remedy)
    return split


def correction_count(image: LabelledImage) -> int:
    """The objects that people made, changed or threw out. An accepted prediction is not one."""
    own = (o for o in image.objects if o.origin is not Origin.MODEL or o.review is Review.EDITED)
    return len(image.rejected) + sum(1 for _ in own)


def recorded_roles(study: Study, model_name: str) -> dict[str, Role]:
    return study.setting(SETTING, {}).get(model_name, {})


def slide_roles(study: Study, model_name: str) -> dict[str, Role]:
    """The recorded roles, and for each newer slide of a known patient, that patient's."""
    if not (roles := recorded_roles(study, model_name)):
        return {}
    patients = slide_patients(study)
    groups = {name: patients.get(name) or name for name in (*roles, *patients)}
    by_group = _group_roles(roles, groups)
    return {name: by_group[group] for name, group in groups.items() if group in by_group} | roles


def not_for_training(role: Role) -> Geometry:
    """The part of a slide with that role that is never trained on."""
    if isinstance(role, dict):
        return _EVERYWHERE.difference(shapely.box(*role[TRAINING]))
    return _EVERYWHERE if role == VALIDATION else shapely.Polygon()


def divide(images: Sequence[LabelledImage], roles: Mapping[str, Role]) -> Split:
    sides: dict[str, list[LabelledImage]] = {TRAINING: [], VALIDATION: []}
    for image in images:
        role = roles.get(image.name, TRAINING)
        if isinstance(role, dict):
            for side, bounds in role.items():
                sides[side].append(confined(image, shapely.box(*bounds)))
        else:
            sides[role].append(image)
    return Split(sides[TRAINING], sides[VALIDATION])


def folds(card: Card, images: Sequence[LabelledImage]) -> list[Split]:
    """Each part of the reviewed ground set aside in its turn. Few slides are cut into bands."""
    telling = [image for image in images if _judgeable(card, image)]
    splits = []
    for fold in range(_FOLDS if telling else 0):
        if len(telling) >= _FOLDS:
            aside = telling[fold::_FOLDS]
            names = {image.name for image in aside}
            splits.append(Split([image for image in images if image.name not in names], aside))
            continue
        bands = {image.name: _bands(card, image)[fold] for image in telling}
        rest = [confined(i, _EVERYWHERE - bands[i.name]) if i.name in bands else i for i in images]
        splits.append(Split(rest, [confined(image, bands[image.name]) for image in telling]))
    return splits


def relevant(card: Card, images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """The images that say something about the card's classes, cut down to those classes."""
    kept = (
        replace(
            image,
            objects=image.taught_as(card.classes, image.objects),
            rejected=image.taught_as(card.classes, image.rejected),
            complete={name: area for name, area in image.complete.items() if name in card.classes},
            marks=[mark for mark in image.marks if mark.class_name in card.classes],
        )
        for image in images
    )
    return [image for image in kept if image.says_something]


def reviewed_for(
    study: Study, card: Card, species: str | None = None
) -> tuple[list[LabelledImage], OneSpecies]:
    """The study's work that bears on the model, on slides of its modality and of one species."""
    suited = {store.name for store in study.stores() if store.record.modality == card.modality}
    images = [image for image in relevant(card, reviewed_slides(study)) if image.name in suited]
    chosen = one_species(study, [image.name for image in images], species)
    return [image for image in images if image.name in chosen.slides], chosen


def _assigned(
    card: Card, images: Sequence[LabelledImage], known: Mapping[str, Role], groups: dict[str, str]
) -> dict[str, Role]:
    roles = dict(known)
    telling = [image for image in images if _judgeable(card, image)]
    if len({image.group for image in telling}) == 1 and not roles:
        groups = groups | {image.name: image.name for image in telling}  # one patient: by slide
    by_group = _group_roles(roles, groups)
    members: dict[str, list[LabelledImage]] = {}
    for image in telling:
        members.setdefault(groups[image.name], []).append(image)
    if len(telling) == 1 and not roles:
        roles[telling[0].name] = _cut(card, telling[0])
    else:
        sizes = {g: sum(len(_judgeable(card, i)) for i in own) for g, own in members.items()}
        typical = np.median(list(sizes.values()) or [0])
        free = sorted(
            set(members) - set(by_group), key=lambda g: (abs(sizes[g] - typical), sizes[g], g)
        )
        for group in free:
            aside = [g for g in members if by_group.get(g) == VALIDATION]
            is_short = not _is_enough(card, [image for g in aside for image in members[g]])
            if len(aside) + 1 < len(members) and (
                is_short or len(aside) + 0.5 < _SHARE * len(members)
            ):
                by_group[group] = VALIDATION
    return {image.name: by_group.get(groups[image.name], TRAINING) for image in images} | roles


def _group_roles(roles: Mapping[str, Role], groups: Mapping[str, str]) -> dict[str, str]:
    """A patient with any ground that was trained on counts as trained on."""
    trained = {groups[name] for name, role in roles.items() if role != VALIDATION}
    return {groups[name]: TRAINING if groups[name] in trained else VALIDATION for name in roles}


def _judgeable(card: Card, image: LabelledImage) -> list[SlideObject]:
    """The objects against which a model can be scored."""
    shapely.prepare(list(image.complete.values()))
    classified = card.classifier and card.classifier.class_name
    return [
        item
        for item in image.objects
        if (
            item.class_name is not None
            and item.class_name in image.complete
            and image.complete[item.class_name].intersects(item.geometry)
        )
        or (item.class_name == classified and is_judged(item, card.lesions))
    ]


def _is_enough(card: Card, images: Sequence[LabelledImage]) -> bool:
    count = sum(len(_judgeable(card, image)) for image in images)
    return count >= (1 if card.whole_slide else MIN_OBJECTS)


def _check(card: Card, images: Sequence[LabelledImage], use: str, remedy: str) -> None:
    if not _is_enough(card, images):
        raise DataError(
            f"There is too little reviewed {' or '.join(card.classes)} to {use}: it takes "
            f"{MIN_OBJECTS} objects in reviewed regions. {remedy}"
        )


def _along(card: Card, image: LabelledImage) -> tuple[int, np.ndarray, float]:
    """The axis in which the objects spread most, their places along it, and the gap in pixels."""
    outlines = [item.geometry for item in _judgeable(card, image)]
    with image.open() as slide:
        assert slide.pixel_size is not None
        gap = _GAP_PX * card.mpp / slide.pixel_size.mean_um
    if card.whole_slide:
        places = shapely.get_coordinates(shapely.segmentize(outlines, gap))
    else:
        places = shapely.get_coordinates(shapely.centroid(outlines))
    axis = int(np.argmax(np.ptp(places, axis=0)))
    return axis, np.sort(places[:, axis]), gap


def _bands(card: Card, image: LabelledImage) -> np.ndarray:
    """One for each fold, with about as many objects in each."""
    axis, along, _ = _along(card, image)
    cuts = np.quantile(along, np.arange(1, _FOLDS) / _FOLDS, method="midpoint")
    cuts += np.arange(len(cuts))  # so that no band is empty
    bounds = np.tile([-_FAR, -_FAR, _FAR, _FAR], (_FOLDS, 1))
    bounds[1:, axis], bounds[:-1, axis + 2] = cuts, cuts
    return shapely.box(*bounds.T)


def _cut(card: Card, image: LabelledImage) -> Role:
    """Part one slide across its longer side, with about a third of the objects beyond the gap."""
    axis, along, gap = _along(card, image)
    first = max(1, len(along) - max(MIN_OBJECTS, len(along) // 3))
    edge = float(along[first - 1 : first + 1].mean())
    near, far = [-_FAR, -_FAR, _FAR, _FAR], [-_FAR, -_FAR, _FAR, _FAR]
    near[axis + 2], far[axis] = edge - gap, edge
    return {TRAINING: near, VALIDATION: far}


def confined(image: LabelledImage, side: Geometry) -> LabelledImage:
    """The labels on one side. An object that crosses its edge is left unlabelled."""
    objects, rejected = (
        [item for item in items if side.contains(item.geometry)]
        for items in (image.objects, image.rejected)
    )
    crossing = [item for item in image.objects if side.overlaps(item.geometry)]
    pieces = [item for item in crossing if item.class_name in _SPRAWLING]
    objects += [replace(o, geometry=polygonal(o.geometry.intersection(side))) for o in pieces]
    complete = {
        name: without(
            area.intersection(side),
            [item.geometry for item in crossing if item.class_name == name not in _SPRAWLING],
        )
        for name, area in image.complete.items()
    }
    return replace(
        image,
        objects=objects,
        rejected=rejected,
        marks=[mark for mark in image.marks if side.contains(mark.geometry)],
        complete={name: area for name, area in complete.items() if area.area},
    )
