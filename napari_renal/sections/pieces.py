"""A piece of tissue as matching sees it: its outline, its glomeruli, and a coarse picture."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely import Polygon

from napari_renal.sections.warp import Rigid, as_points, as_xy
from napari_renal.slides import Region, Slide
from napari_renal.slides.geometry import PixelSize

PITCH_UM = 10.0
_MARGIN_UM = 60.0
_MOST_FEATURES, _MOST_FEATURE_PX = 1500, 1e6
_LEAST_WITH_GAPS_UM2 = 20e6  # more than any needle core, whose gaps are mostly tears
_LEAST_GAP_UM2, _MOST_GAPS = 3000, 60


@dataclass(frozen=True, slots=True)
class Features:
    points: np.ndarray
    headings: np.ndarray  # of unit length
    counts: np.ndarray  # SIFT's own bytes, which take a quarter of the room

    @property
    def descriptors(self) -> np.ndarray:
        """Rows of unit length (RootSIFT)."""
        rows = self.counts.astype(np.float32)
        return np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1))


@dataclass(frozen=True, eq=False)
class Piece:
    """All in µm. Without a picture, it is matched by its outline, glomeruli and arteries alone."""

    slide: str
    outline: Polygon
    glomeruli: np.ndarray  # their centres
    arteries: np.ndarray
    load_picture: Callable[[Piece], np.ndarray | None]
    has_true_edge: bool = True  # not a mere box, nor a guess from where the glomeruli lie

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(self.outline.wkb).hexdigest()[:16]

    @cached_property
    def centre(self) -> complex:
        return complex(*self.outline.centroid.coords[0])

    @cached_property
    def shape(self) -> Polygon:
        """The outline without its holes and its finest detail."""
        shape = Polygon(self.outline.exterior).simplify(PITCH_UM)
        shapely.prepare(shape)
        return shape

    @cached_property
    def is_schematic(self) -> bool:
        """Whether its marks say nothing: they lie on a blank picture, or on a grid."""
        if self.texture is not None and (np.abs(self.texture) > 0.5).sum() < 0.3 * self._area_px:
            return True
        return len(self.glomeruli) > 2 and bool(np.ptp(self._spacings) < 1)

    @cached_property
    def is_pattern(self) -> bool:
        """Whether its glomeruli are spaced more evenly than in any kidney: all its parts match."""
        return len(self.glomeruli) > 8 and bool(self._spacings.std() < 0.15 * self._spacings.mean())

    @cached_property
    def _spacings(self) -> np.ndarray:
        """From each glomerulus to the next."""
        return KDTree(as_xy(self.glomeruli)).query(as_xy(self.glomeruli), 2)[0][:, 1]

    @property
    def _area_px(self) -> float:
        return self.shape.buffer(-2 * PITCH_UM).area / PITCH_UM**2

    def holds(self, points: np.ndarray) -> np.ndarray:
        return shapely.contains_xy(self.shape, points.real, points.imag)

    def rim(self, count: int) -> np.ndarray:
        ring = as_points(shapely.get_coordinates(self.shape.exterior))
        along = np.append(0, np.abs(np.diff(ring)).cumsum())
        return np.interp(np.arange(count) / count * along[-1], along, ring)

    def photograph(self, slide: Slide, pixel_size: PixelSize) -> np.ndarray:
        """Grey, and turned to lie along the picture, which spares a slanting core its glass."""
        left, top, right, bottom = self.shape.bounds
        scale = pixel_size.x_um, pixel_size.y_um
        columns, rows = (int(side / PITCH_UM) + 8 for side in (right - left, bottom - top))
        corner = complex(left, top) - 4 * PITCH_UM * (1 + 1j)
        box = np.array([[corner.real, corner.imag], [columns * PITCH_UM, rows * PITCH_UM]]) / scale
        grey = cv2.cvtColor(slide.read(Region(*box.ravel()), (columns, rows)), cv2.COLOR_RGB2GRAY)
        frame, size = self._frame
        places = (frame(np.array([0, 1, 1j]) * PITCH_UM) - corner) / PITCH_UM - (0.5 + 0.5j)
        return resampled(grey, places, size, cv2.BORDER_REPLICATE)

    def forget_picture(self) -> None:
        for large in ("_picture", "texture", "features"):
            vars(self).pop(large, None)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points lie in the picture, as column + i row."""
        return self._frame[0].inverse(points) / PITCH_UM

    @cached_property
    def texture(self) -> np.ndarray | None:
        """The picture's detail, at even contrast whatever the stain, and 0 off the tissue."""
        if (picture := self._picture) is None:
            return None
        inside = self._inside(picture.shape).astype(np.float32)

        def smooth(values: np.ndarray, sigma: float) -> np.ndarray:
            total, weight = (cv2.GaussianBlur(v, (0, 0), sigma) for v in (values * inside, inside))
            return total / np.maximum(weight, 1e-3)

        grey = picture.astype(np.float32)
        detail = smooth(grey, 0.8) - smooth(grey, 8)
        return inside * detail / np.sqrt(smooth(detail**2, 8) + 1)

    @cached_property
    def gaps(self) -> np.ndarray:
        """The centres of the largest empty spaces, such as veins, which no stain changes."""
        if self.shape.area < _LEAST_WITH_GAPS_UM2 or (picture := self._picture) is None:
            return np.empty(0, complex)
        inside = self._inside(picture.shape) > 0
        typical, glass = np.median(picture[inside]), np.median(picture[~inside])
        empty = inside & (cv2.GaussianBlur(picture, (0, 0), 1) > glass - (glass - typical) / 4)
        _, _, boxes, centres = cv2.connectedComponentsWithStats(empty.view(np.uint8))
        areas = boxes[1:, cv2.CC_STAT_AREA] * PITCH_UM**2
        largest = np.argsort(-areas)[: min(_MOST_GAPS, np.count_nonzero(areas > _LEAST_GAP_UM2))]
        return self._frame[0](as_points(centres[1:][largest]) * PITCH_UM)

    @cached_property
    def features(self) -> Features | None:
        if self.texture is None:
            return None
        zoom = min(1, (_MOST_FEATURE_PX / self.texture.size) ** 0.5)
        image = cv2.resize(self.texture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=0.03)
        found, rows = sift.detectAndCompute((128 + 45 * image).clip(0, 255).astype(np.uint8), None)
        if len(found) < 8:
            return None
        frame = self._frame[0]
        return Features(
            frame(as_points(np.array([point.pt for point in found])) * PITCH_UM / zoom),
            frame.turn * np.exp(1j * np.radians([point.angle for point in found])),
            rows.astype(np.uint8),
        )

    @cached_property
    def _picture(self) -> np.ndarray | None:
        return self.load_picture(self)

    def _inside(self, shape: tuple[int, ...]) -> np.ndarray:
        """Short of the edge, since that of any core looks like that of any other."""
        mask = np.zeros(shape, np.uint8)
        ring = self.pixels(as_points(shapely.get_coordinates(self.shape)))
        cv2.fillPoly(mask, [as_xy(ring).round().astype(np.int32)], 1)
        return cv2.erode(mask, np.ones((5, 5), np.uint8))

    @cached_property
    def _frame(self) -> tuple[Rigid, tuple[int, int]]:
        """From the picture to the slide, and the picture's width and height."""
        ring = as_points(shapely.get_coordinates(self.shape.convex_hull))
        turn = np.exp(0.5j * np.angle(((ring - self.centre) ** 2).sum()))
        along = as_xy(ring / turn)
        low, high = along.min(axis=0) - _MARGIN_UM, along.max(axis=0) + _MARGIN_UM
        width, height = ((high - low) / PITCH_UM).astype(int).tolist()
        return Rigid(complex(turn), complex(turn * as_points(low))), (width, height)


def resampled(
    image: np.ndarray,
    places: np.ndarray,
    size: tuple[int, int],
    border: int = cv2.BORDER_CONSTANT,
) -> np.ndarray:
    """`places`: where the first pixel, its right neighbour and its lower one lie in the image."""
    matrix = as_xy(np.array([places[1] - places[0], places[2] - places[0], places[0]])).T
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=border)
