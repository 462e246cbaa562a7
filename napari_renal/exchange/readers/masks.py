"""Reading label masks: images of the whole slide, at any scale, whose values name objects."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import DataError, RenalError
from napari_renal.exchange.readers import limits
from napari_renal.exchange.readers.annotations import Annotation, AnnotationFile, packed_color
from napari_renal.slides import Region
from napari_renal.study import SlideRecord, polygonal

# Up to this many values are classes. More are the numbers of single objects.
_MAX_CLASS_VALUES = 32
_MAX_PIECES_PER_OBJECT = 10
_WHITE = 0xFFFFFF
_NOT_A_MASK = "it looks like a picture, or has soft edges, and is not a label mask"


def read_mask(path: Path, slide: SlideRecord) -> AnnotationFile:
    from scipy import ndimage

    pixels = _load(path)
    if not pixels.size:
        raise ValueError("it is damaged")
    covered = _covered(path, pixels.shape[:2], slide)
    scale = np.array([covered.width / pixels.shape[1], covered.height / pixels.shape[0]])
    is_colour = pixels.ndim == 3 and bool((pixels[..., :3] != pixels[..., :1]).any())
    mask = _values(pixels, is_colour)
    changes = mask[:, 1:] != mask[:, :-1]
    edges = int(np.count_nonzero(changes))
    limits.check(edges, limits.MAX_MASK_EDGES, "changes of value along the rows of a mask")
    values = np.union1d(mask[:, 0], mask[:, 1:][changes])
    limits.check(len(values), limits.MAX_OBJECTS, "objects")
    values = np.union1d(values, np.zeros(1, mask.dtype))
    ranks = np.empty(mask.shape, np.min_scalar_type(len(values)))
    for row in range(0, len(mask), 256):  # in strips, as searchsorted answers in 64 bits
        ranks[row : row + 256] = np.searchsorted(values, mask[row : row + 256])
    numbered = len(values) - 1 > _MAX_CLASS_VALUES
    windows = ndimage.find_objects(ranks)
    # Scattered values would have the whole image traced once for each of them.
    if sum(ranks[window].size for window in windows) > _MAX_CLASS_VALUES * mask.size:
        raise ValueError(_NOT_A_MASK)

    found, pieces = AnnotationFile(), 0
    for rank, (rows, columns) in enumerate(windows, 1):
        corner = np.array([columns.start, rows.start])
        outlines = _trace(ranks[rows, columns] == rank, corner, scale, covered)
        pieces += len(outlines)
        if numbered:
            if pieces > _MAX_PIECES_PER_OBJECT * len(values):
                raise ValueError(_NOT_A_MASK)
            found.add(Annotation(shapely.union_all(outlines)))
            continue
        color = packed_color(int(values[rank])) if is_colour else None
        for outline in outlines:
            found.add(Annotation(outline, color or f"Label {values[rank]}", color=color))
    return found


def _load(path: Path) -> np.ndarray:
    import tifffile
    from PIL.PngImagePlugin import PngImageFile

    try:
        if path.suffix.lower() == ".png":
            with PngImageFile(path) as image:
                limits.check(image.width * image.height, limits.MAX_MASK_PIXELS, "pixels in a mask")
                return np.asarray(image.convert("RGBA") if image.mode == "LA" else image)
        with tifffile.TiffFile(path) as file:
            series = file.series[0]
            is_rgb = series.axes.endswith("S")
            pixels = series.size // series.shape[-1] if is_rgb else series.size
            limits.check(pixels, limits.MAX_MASK_PIXELS, "pixels in a mask")
            if series.ndim != 2 + is_rgb or (is_rgb and series.shape[-1] not in (3, 4)):
                raise DataError(f"{path} has several planes. Save the mask as one plane of labels.")
            return series.asarray()
    except RenalError:
        raise
    except Exception as error:  # Decoders raise every kind of error on a damaged file.
        raise ValueError("it is damaged, or is not the kind of image that its name says") from error


def _covered(path: Path, shape: tuple[int, ...], slide: SlideRecord) -> Region:
    """The whole slide or its bounds, whichever has the mask's proportions."""
    height, width = shape
    for region in filter(None, (Region(0, 0, slide.width, slide.height), slide.bounds)):
        # One downsample must explain both sides, each rounded by up to a pixel.
        lowest = max((width - 1) / region.width, (height - 1) / region.height)
        if lowest < min((width + 1) / region.width, (height + 1) / region.height):
            return region
    raise DataError(
        f"The mask {path} is {width:,} × {height:,} px, which is not the shape of this slide "
        f"({slide.width:,} × {slide.height:,} px). A mask must cover the whole slide, at any scale."
    )


def _values(pixels: np.ndarray, is_colour: bool) -> np.ndarray:
    """One whole number for each pixel, with zero for the background."""
    if is_colour:
        if pixels.dtype != np.uint8:
            raise ValueError(_NOT_A_MASK)
        mask = pixels[..., 0].astype(np.uint32)
        for channel in (1, 2):
            mask <<= 8
            mask |= pixels[..., channel]
        mask[mask == _WHITE] = 0
    else:
        mask = pixels if pixels.ndim == 2 else pixels[..., 0]
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        mask = mask * (pixels[..., 3] > 0)
    if mask.dtype.kind != "u":
        if not (mask.min() >= 0 and mask.max() < 2**32 and (mask == mask // 1).all()):
            raise ValueError("its values are not whole numbers from 0 up, as a label mask's are")
        mask = mask.astype(np.uint32)
    return mask


def _trace(
    mask: np.ndarray, corner: np.ndarray, scale: np.ndarray, slide: Region
) -> list[Geometry]:
    """Each connected piece, along the edges of its pixels."""
    import cv2

    # OpenCV follows pixel centres. At twice the size, each of those rounds to a pixel's corner.
    doubled = mask.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, links = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    limits.check(len(contours), limits.MAX_OBJECTS, "objects")
    pieces: defaultdict[int, list[np.ndarray]] = defaultdict(list)
    for index, (contour, parent) in enumerate(zip(contours, links[0, :, 3].tolist(), strict=True)):
        pieces[index if parent < 0 else parent].append(contour)  # a shell precedes its holes
    outlines = []
    for piece in pieces.values():
        limits.check(sum(map(len, piece)), limits.MAX_OUTLINE_VERTICES, "vertices in one outline")
        shell, *holes = (
            ((ring[:, 0] + 1) // 2 + corner) * scale + (slide.x, slide.y) for ring in piece
        )
        outlines.append(polygonal(shapely.remove_repeated_points(shapely.Polygon(shell, holes))))
    return outlines
