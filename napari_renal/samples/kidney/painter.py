"""Turning a drawing into stained pixels, on a fixed grid of tiles."""

import math
from functools import lru_cache

import cv2
import numpy as np
import shapely
from shapely import Geometry

from napari_renal.samples.kidney.curves import ellipse_rings, pieces
from napari_renal.samples.kidney.drawing import Drawing
from napari_renal.samples.kidney.stains import Appearance, Material

_SHIFT = 4  # OpenCV takes coordinates with this many fractional bits
_STEPS = 80  # canvas counts per unit of optical density


class Painter:
    """Paints in optical density on a finer canvas, then adds grain, blur and sensor noise."""

    def __init__(
        self,
        tissue: Geometry,
        drawing: Drawing,
        nuclei: np.ndarray,
        appearance: Appearance,
        *,
        mpp: float,
        seed: int,
    ) -> None:
        self._tissue, self._marks, self._nuclei = tissue, drawing.marks, nuclei
        self._appearance, self._mpp = appearance, mpp
        self._fineness = 1 if mpp < 0.7 else 2 if mpp < 1.5 else 4
        self._pitch_um = mpp / self._fineness
        self._margin = math.ceil(4 * appearance.blur_um / mpp) + 2
        self._offset = np.random.default_rng(seed).integers(0, 10_000, 2)
        self.tile_px = 256 if self._fineness == 4 else 512
        corners = [mark.paths.view(np.complex64) for mark in self._marks]
        bounds = [(z.real.min(), z.imag.min(), z.real.max(), z.imag.max()) for z in corners]
        self._index = shapely.STRtree(shapely.box(*np.reshape(bounds, (-1, 4)).T))

    def tile(self, column: int, row: int) -> np.ndarray:
        look, margin, side = self._appearance, self._margin, self.tile_px + 2 * self._margin
        corner = np.array([column, row]) * self.tile_px - margin
        window = shapely.box(*(corner * self._mpp), *((corner + side) * self._mpp))
        if not self._tissue.intersects(window):
            return np.full((self.tile_px, self.tile_px, 3), look.glass.round(), np.uint8)

        canvas = self._paint(corner * self._mpp, side * self._fineness, window.buffer(8).envelope)
        fine = self._noise(corner * self._fineness, len(canvas), self._pitch_um, 0.55, 512)
        fine += 0.55 * self._noise(corner * self._fineness, len(canvas), self._pitch_um, 1.8, 600)
        gain = np.maximum(1 + fine * canvas[..., 3] * np.float32(1 / 255), 0)
        density = np.empty((side, side, 3), np.float32)
        uneven = 1 + 0.06 * self._noise(corner, side, self._mpp, 14, 700)
        hue = 0.07 * self._noise(corner, side, self._mpp, 2.5, 450)
        for channel, tint in enumerate((1.0, -0.4, 0.2)):
            plane = cv2.resize(
                canvas[..., channel] * gain, (side, side), interpolation=cv2.INTER_AREA
            )
            density[..., channel] = plane * (uneven + tint * hue)
        sigma = look.blur_um / self._mpp
        light = cv2.exp(cv2.GaussianBlur(density, (0, 0), sigma) * np.float32(-1 / _STEPS))
        # Bare glass gets no noise, so that it matches the tiles that are skipped above.
        noise = look.noise * self._noise(corner, side, 1, 0.3, 380) * (density[..., 1] > 0)
        light = cv2.transform(light, np.diag(look.glass.round())) + cv2.merge([noise] * 3)
        return cv2.convertScaleAbs(np.maximum(light, 0))[margin:-margin, margin:-margin]

    def _paint(self, origin_um: np.ndarray, side: int, window: Geometry) -> np.ndarray:
        """Optical density in three channels, and graininess in the fourth."""
        look, pitch = self._appearance, self._pitch_um
        densities, grains = (look.density * _STEPS).tolist(), (look.grain * 255).tolist()

        def fixed(points: np.ndarray) -> np.ndarray:
            return np.rint(((points - origin_um) / pitch - 0.5) * 2**_SHIFT).astype(np.int32)

        def ink(material: Material, shade: float) -> tuple[float, ...]:
            red, green, blue = densities[material]
            return red * shade, green * shade, blue * shade, grains[material]

        canvas = np.empty((side, side, 4), np.uint8)
        cv2.rectangle(canvas, (0, 0), (side, side), ink(Material.STROMA, 1), cv2.FILLED)
        for index in np.sort(self._index.query(window)):
            mark = self._marks[index]
            paths, colour = fixed(mark.paths), ink(mark.material, mark.shade)
            if mark.width_um is None:
                cv2.fillPoly(canvas, paths, colour, shift=_SHIFT)
            else:
                width = max(1, round(mark.width_um / pitch - 0.5))
                cv2.polylines(canvas, paths, False, colour, width, shift=_SHIFT)

        left, top, right, bottom = window.bounds
        x, y = self._nuclei[:, :2].T
        nuclei = self._nuclei[(x > left) & (x < right) & (y > top) & (y < bottom)]
        nuclei[:, 2:4] -= pitch / 3  # OpenCV also fills the pixels that an edge only touches
        rims = fixed(ellipse_rings(nuclei))
        nuclei[:, 2:4] *= 0.68
        for outer, inner, shade in zip(
            rims, fixed(ellipse_rings(nuclei)), nuclei[:, 5].tolist(), strict=True
        ):
            cv2.fillConvexPoly(canvas, outer, ink(Material.NUCLEUS, shade), shift=_SHIFT)
            if shade < 1:  # open chromatin: a pale centre inside a dark rim
                cv2.fillConvexPoly(canvas, inner, ink(Material.NUCLEUS, shade * 0.75), shift=_SHIFT)

        if self._tissue.contains(window):
            return canvas
        inside = np.zeros((side, side), np.uint8)
        for part in pieces(self._tissue.intersection(window)):
            cv2.fillPoly(inside, [fixed(shapely.get_coordinates(part.exterior))], 1, shift=_SHIFT)
        return cv2.copyTo(canvas, inside)

    def _noise(
        self, corner: np.ndarray, side: int, pitch_um: float, scale_um: float, period: int
    ) -> np.ndarray:
        """A square of a noise pattern that is fixed to the slide."""
        x, y = corner + self._offset
        pattern = _pattern(round(scale_um / pitch_um, 1), period)
        rows = pattern.take(np.arange(y, y + side) % period, axis=0)
        return rows.take(np.arange(x, x + side) % period, axis=1)


@lru_cache(maxsize=32)
def _pattern(sigma_px: float, period: int) -> np.ndarray:
    """Seamless blurred noise with unit variance."""
    white = np.random.default_rng(period).standard_normal((period, period), np.float32)
    frequency2 = np.fft.fftfreq(period)[:, None] ** 2 + np.fft.rfftfreq(period) ** 2
    response = np.exp(-2 * (np.pi * min(sigma_px, period / 8)) ** 2 * frequency2)
    response[0, 0] = 0
    smooth = np.fft.irfft2(np.fft.rfft2(white) * response, white.shape)
    return (smooth / smooth.std()).astype(np.float32)
