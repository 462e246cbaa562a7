"""Image and mask sets, described by an index.csv. The format is in docs/training.md."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely import Geometry
from skimage import measure

from napari_renal.errors import DataError
from napari_renal.exchange.names import ClassNames, name_key
from napari_renal.exchange.spreadsheets import read_table
from napari_renal.learn.labelled import LabelledImage
from napari_renal.models import Card
from napari_renal.segment.tracing import trace
from napari_renal.slides import ArraySlide, Slide, open_slide
from napari_renal.study import Origin, Review, SlideObject, polygonal
from napari_renal.study.classes import CLASS_COLORS

ANY_VALUE = "*"
MAX_STITCHED_PX = 1 << 30
_SPECK_PX = 10
_COLUMNS = (
    *("mask", "group", "split", "stain"),
    *("label", "labelled_class", "labelled_classes", "instances_of", "lesions"),
)
Row = dict[str, Any]
Label = tuple[str, str | None]  # class and lesion


def read_index(
    path: Path,
    card: Card,
    *,
    splits: Sequence[str] | None = None,
    groups: Collection[str] | None = None,
    values: Mapping[str, str] | None = None,
    mpp: float | None = None,
) -> list[LabelledImage]:
    """The rows of those splits and groups.

    `values` says what masks hold, in place of the card's convention.
    `mpp` is the pixel size of rows that state none.
    """
    table = read_table(path, required=["image"])
    cells = table.records(["image"], optional=list(_COLUMNS))
    for column in ("mpp", "x0", "y0"):
        cells[column] = table.numbers(column) if table.has(column) else np.nan
    cells["mpp"] = cells["mpp"].fillna(mpp or np.nan)
    rows = [row for row in cells.to_dict("records") if row["image"]]
    _check_splits(path, rows)
    if splits is not None:
        rows = [row for row in rows if row["split"].casefold() in splits]
    if groups is not None:
        rows = [row for row in rows if row["group"] in groups]
    together: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if np.isnan(row["mpp"]):
            raise DataError(f"{path} gives no mpp for {row['image']}. Add it, or pass --mpp.")
        row["group"] = row["group"] or row["image"]
        together[row["image"]].append(row)
    meanings = _Meanings(card, card.mask_values if values is None else values)
    images: list[LabelledImage] = []
    tiled: defaultdict[str, list[Row]] = defaultdict(list)
    for same_image in together.values():
        first = same_image[0]
        if (
            len(same_image) == 1
            and first["mask"]
            and not np.isnan([first["x0"], first["y0"]]).any()
        ):
            tiled[first["group"]].append(first)
        else:
            images.append(_single(path.parent, same_image, meanings))
    for tiles in tiled.values():
        abutting = _abut(path.parent, tiles)
        images += (
            [_stitched(path.parent, tiles, meanings)]
            if abutting
            else [_single(path.parent, [tile], meanings) for tile in tiles]
        )
    return [image for image in images if image.objects or image.complete]


class _Meanings:
    """What mask values and names stand for. 'Glomerulus + Tuft' puts a value in two classes."""

    def __init__(self, card: Card, values: Mapping[str, str]) -> None:
        self._values = {name_key(key): text for key, text in values.items()}
        self._names = ClassNames([*CLASS_COLORS, *card.classes], {})

    def of_name(self, name: str) -> list[Label]:
        return self._parsed(self._values.get(name_key(name), name))

    def of_instance(self, value: int, row: Row) -> list[Label]:
        """For a row that names its class, with `lesions` such as '3=Crescent; 4=Ischemic'."""
        pairs = (pair.partition("=") for pair in row["lesions"].split(";"))
        lesion = next((name for key, _, name in pairs if key.strip() == str(value)), "")
        name, lesion = self._names.resolve(f"{row['instances_of']}:{lesion}")
        return [(name, lesion)] if name else []

    def of_value(self, value: int | str, mask: str) -> list[Label]:
        text = self._values.get(str(value), self._values.get(ANY_VALUE))
        if text is None:
            raise DataError(
                f"{mask} holds the value {value}, whose meaning is not known. Say what each "
                "value is, as in --value 1=Tubule --value 2=Artery; --value 3= is background."
            )
        return self._parsed(text)

    def classes(self, keys: Sequence[str] = ()) -> set[str]:
        """The classes that masks hold: those of the given values, or of all values."""
        keys = keys or [key for key in self._values if key.isdigit() or key == ANY_VALUE]
        return {name for key in keys for name, _ in self.of_value(key, "labelled_classes")}

    def is_instance(self, value: int) -> bool:
        return str(value) not in self._values

    def _parsed(self, text: str) -> list[Label]:
        labels = (self._names.resolve(part) for part in text.split("+") if part.strip())
        return [(name, lesion) for name, lesion in labels if name]


def _check_splits(path: Path, rows: Sequence[Row]) -> None:
    seen: dict[str, str] = {}
    for row in rows:
        group, split = row["group"] or row["image"], row["split"].casefold()
        if seen.setdefault(group, split) != split:
            raise DataError(f"{path} puts group {group} in two splits. Keep it in one.")


def _single(folder: Path, rows: Sequence[Row], meanings: _Meanings) -> LabelledImage:
    first = rows[0]
    opener = partial(open_slide, folder / first["image"], mpp=float(first["mpp"]))
    with opener() as slide:
        shape = slide.height, slide.width
    objects: list[SlideObject] = []
    complete: dict[str, Geometry] = {}
    for row in rows:
        if row["mask"]:
            mask = _read_mask(folder / row["mask"], shape)
        else:  # a labelled crop: its one object fills it
            y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]  # type: ignore[misc]
            mask = (x * x + y * y < 0.8).astype(np.uint8)
        if row["mask"] or row["label"]:
            found, known = _labels(mask, row, meanings)
            objects += found
            complete |= known
    image = _image(first["image"], first, opener, objects, complete)
    return replace(image, outlined=all(row["mask"] for row in rows))


def _abut(folder: Path, tiles: Sequence[Row]) -> bool:
    """Whether the tiles are pieces of one slide, rather than scattered or overlapping regions."""
    boxes = []
    for tile in tiles:
        with open_slide(folder / tile["image"]) as slide:
            x, y = float(tile["x0"]), float(tile["y0"])
            boxes.append(shapely.box(x, y, x + slide.width, y + slide.height))
    union = shapely.union_all(boxes)
    return bool(
        len({tile["mpp"] for tile in tiles}) == 1
        and len(shapely.get_parts(union)) < len(boxes)
        and union.area == shapely.area(boxes).sum()
        and union.envelope.area <= MAX_STITCHED_PX
    )


def _stitched(folder: Path, tiles: Sequence[Row], meanings: _Meanings) -> LabelledImage:
    masks = [_read_mask(folder / tile["mask"]) for tile in tiles]
    corners = np.array([(int(tile["y0"]), int(tile["x0"])) for tile in tiles])
    corners -= corners.min(axis=0)
    ends = corners + [mask.shape for mask in masks]
    places = [
        np.s_[top:bottom, left:right]
        for (top, left), (bottom, right) in zip(corners, ends, strict=True)
    ]
    whole = np.full(ends.max(axis=0), np.iinfo(masks[0].dtype).max, masks[0].dtype)
    for place, mask in zip(places, masks, strict=True):
        whole[place] = mask
    shape = whole.shape

    def opener() -> Slide:
        images = []
        for tile in tiles:
            with open_slide(folder / tile["image"]) as slide:
                images.append(slide.read(slide.region, (slide.width, slide.height)))
        pixels = np.concatenate([image[::16, ::16].reshape(-1, 3) for image in images])
        glass = pixels[pixels.min(axis=1) > 200]
        canvas = np.full((*shape, 3), np.median(glass, axis=0) if len(glass) else 238, np.uint8)
        for place, image in zip(places, images, strict=True):
            canvas[place] = image
        return ArraySlide(canvas, mpp=float(tiles[0]["mpp"]), name="stitched")

    return _image(tiles[0]["group"], tiles[0], opener, *_labels(whole, tiles[0], meanings))


def _image(
    name: str,
    row: Row,
    opener: Callable[[], Slide],
    objects: list[SlideObject],
    complete: dict[str, Geometry],
) -> LabelledImage:
    split = row["split"].casefold()
    return LabelledImage(name, row["group"], opener, objects, complete, (), row["stain"], split)


def _read_mask(path: Path, shape: tuple[int, int] | None = None) -> np.ndarray:
    try:
        mask = np.array(Image.open(path))
    except (OSError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the mask {path}: {error}. Check the index.") from error
    if mask.ndim != 2 or mask.dtype.kind not in "biu" or mask.shape != (shape or mask.shape):
        raise DataError(f"{path} must be one channel of whole numbers, the size of its image.")
    return mask.astype(np.uint8) if mask.dtype == bool else mask


def _labels(
    mask: np.ndarray, row: Row, meanings: _Meanings
) -> tuple[list[SlideObject], dict[str, Geometry]]:
    unlabelled = mask == np.iinfo(mask.dtype).max
    name = row["instances_of"] or row["label"] or row["labelled_class"]

    def meaning(value: int) -> list[Label]:
        if row["instances_of"]:
            return meanings.of_instance(value, row)
        return meanings.of_name(name) if name else meanings.of_value(value, row["mask"])

    present = [int(value) for value in np.unique(mask[~unlabelled]) if value]
    values_of: defaultdict[Label, list[int]] = defaultdict(list)
    for value in present:
        for label in meaning(value):
            values_of[label].append(value)
    objects: list[SlideObject] = []
    for label, values in values_of.items():
        lookup = np.zeros(max(present) + 2, np.int32)
        lookup[values] = [v if name or meanings.is_instance(v) else -1 for v in values]
        objects += _outlines(lookup[np.where(unlabelled, 0, mask)], label)
    if row["label"]:
        return objects, {}
    if name:
        classes = {class_name for class_name, _ in meaning(0)}
    else:
        classes = meanings.classes(row["labelled_classes"].split())
    area = shapely.box(0, 0, *mask.shape[::-1])
    if unlabelled.any():
        area = trace([(~unlabelled, 0, 0)], smooth=False)[0]
    return objects, dict.fromkeys(classes, area)


def _outlines(instances: np.ndarray, label: Label) -> Iterator[SlideObject]:
    pieces = measure.regionprops(measure.label(instances, connectivity=1))
    masks = [(p.image, p.bbox[1], p.bbox[0]) for p in pieces if p.area >= _SPECK_PX]
    for outline in trace(masks, smooth=False):
        yield SlideObject(polygonal(outline), *label, origin=Origin.IMPORT, review=Review.ACCEPTED)
