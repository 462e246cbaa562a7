"""Training images with partial labels.

A label is the set of channels that a pixel may belong to, as a bit mask. One bit is an ordinary
label; several say "one of these", as when only tubules were outlined; none is "not labelled".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import ndimage

UNLABELLED = 0
_RIM_SHARE = 0.45


@dataclass
class Example:
    image: np.ndarray  # uint8, H x W x 3, at the model's pixel size
    allowed: np.ndarray  # uint32, H x W
    focus: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # x, y worth centring on


@dataclass
class Source:
    """Examples that share a weight in the mix."""

    examples: Sequence[Example]
    weight: float = 1.0
    focus_share: float = 0.5
    zoom: tuple[float, float] = (0.75, 1.33)
    bend_px: float = 0  # smooth random distortion, which keeps a few examples from being memorised


@dataclass
class Crop:
    """One object for the classifier, with its bounding box in the image."""

    image: np.ndarray
    box: tuple[float, float, float, float]
    allowed: int


def bits(names: Sequence[str], *chosen: str) -> int:
    return sum(1 << names.index(name) for name in set(chosen))


def resize_image(image: np.ndarray, factor: float) -> np.ndarray:
    height, width = image.shape[:2]
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)


def resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(shape[:2], labels.shape, strict=True)
    )
    return labels[np.ix_(rows, columns)]


def disc(radius: int) -> np.ndarray:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (x * x + y * y <= radius * radius + radius // 2).astype(np.uint8)


def grown(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate by a disc, or erode if the radius is negative."""
    operation = cv2.dilate if radius >= 0 else cv2.erode
    return operation(mask.astype(np.uint8), disc(abs(radius))).astype(bool)


def rims(instances: np.ndarray, width_px: int) -> np.ndarray:
    """The pixels of each instance within `width_px` of its edge. Thin parts stay whole."""
    values, kernel = instances.astype(np.float32), disc(width_px)
    cores = (instances > 0) & (cv2.dilate(values, kernel) == cv2.erode(values, kernel))
    return (instances > 0) & ~cores & grown(cores, width_px + 1)


def depths(instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from its instance's edge: in pixels, and as a share of the most."""
    pixels, share = np.zeros((2, *instances.shape))
    for label, box in enumerate(ndimage.find_objects(instances.astype(np.int32)), 1):
        if box is not None:
            place = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            depth = ndimage.distance_transform_edt(instances[place] == label)
            pixels[place] += depth
            share[place] += depth / depth.max()
    return pixels, share


def deep_rims(instances: np.ndarray, most_px: float) -> np.ndarray:
    """Rims that grow with their instance, so that thin ones keep a core."""
    pixels, share = depths(instances)
    return (instances > 0) & (share <= _RIM_SHARE) & (pixels <= most_px)


def centres(mask: np.ndarray) -> np.ndarray:
    """The x, y centre of each connected piece."""
    return cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)[3][1:]
