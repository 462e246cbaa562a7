"""Synthetic marks and flaws of slides and scanners, for teaching a model what is not tissue.

Sizes suit images of about 8 µm/px. Each flaw takes the light as float RGB, changes it in place, and
returns the pixels that it hides, if any.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from napari_renal.errors import RenalError

_Flaw = Callable[[np.ndarray, Generator], np.ndarray | None]

_INKS = (
    (20, 20, 28),
    (25, 50, 150),
    (40, 120, 200),
    (20, 115, 75),
    (60, 170, 160),
    (195, 30, 45),
    (235, 130, 40),
    (70, 35, 130),
)
_OPAQUE = 0.85  # ink that covers this much leaves nothing to read


def add_artefacts(
    image: np.ndarray, mask: np.ndarray, rng: Generator, *, kinds: Sequence[str] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return spoiled copies of an RGB image and its tissue mask. Hidden tissue leaves the mask.

    `kinds` names the ARTEFACTS to add; by default each is added by chance.
    """
    if image.dtype != np.uint8 or image.shape != (*mask.shape, 3):
        raise RenalError("Give a uint8 RGB image and a mask of the same height and width.")
    if kinds is None:
        kinds = [name for name, (_, chance) in _FLAWS.items() if rng.random() < chance]
    if unknown := set(kinds) - set(_FLAWS):
        raise RenalError(f"There is no artefact '{min(unknown)}'. Choose from {', '.join(_FLAWS)}.")
    light, mask = image.astype(np.float32, order="C"), mask.copy()
    for name, (flaw, _) in _FLAWS.items():
        if name in kinds and (hidden := flaw(light, rng)) is not None:
            mask[hidden] = 0
    return light.clip(0, 255).round().astype(np.uint8), mask


def _clouds(light: np.ndarray, rng: Generator, scale_px: float) -> np.ndarray:
    height, width = light.shape[:2]
    coarse = rng.standard_normal(
        (int(height / scale_px) + 2, int(width / scale_px) + 2), np.float32
    )
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _offsets(light: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's position from a random point, along randomly turned axes."""
    height, width = light.shape[:2]
    y, x = np.ogrid[:height, :width]
    z = (x - rng.uniform(0, width) + 1j * (y - rng.uniform(0, height))).astype(np.complex64)
    z *= np.exp(1j * rng.uniform(0, 2 * np.pi))
    return z.real, z.imag


def _stroke(
    light: np.ndarray, rng: Generator, length: float, width: int, curl: float
) -> np.ndarray:
    """The coverage, from 0 to 1, of a wandering line."""
    turns = rng.normal(0, curl) + np.convolve(rng.normal(0, curl, 44), np.ones(5) / 3, "valid")
    z = np.cumsum(np.exp(1j * (rng.uniform(0, 2 * np.pi) + np.cumsum(turns)))) * length / 40
    z += complex(*rng.uniform(0, light.shape[1::-1])) - z[rng.integers(len(z))]
    canvas = np.zeros(light.shape[:2], np.uint8)
    points = np.column_stack([z.real, z.imag]).astype(np.int32)
    cv2.polylines(canvas, [points], False, 255, width, cv2.LINE_AA)
    return canvas / np.float32(255)


def _tint(light: np.ndarray, rng: Generator) -> None:
    light *= rng.uniform(0.75, 1) * rng.uniform(0.87, 1.03, 3)
    if rng.random() < 0.4:  # a wash of stain or yellowed mountant
        wash = (_clouds(light, rng, rng.uniform(40, 200)) * rng.uniform(0.5, 3)).clip(0, 1)
        light *= 1 - wash[..., None] * rng.uniform(0, 0.13, 3)


def _dust(light: np.ndarray, rng: Generator) -> None:
    for softness in (0.5, rng.uniform(1, 4)):
        specks = np.zeros(light.shape[:2], np.float32)
        for _ in range(1 + rng.poisson(specks.size * rng.uniform(0, 4e-4) / softness)):
            size = min(rng.lognormal(0, 0.6) * (0.5 + softness), 9)
            corners = rng.uniform(0, light.shape[1::-1]) + rng.normal(0, size, (5, 2))
            cv2.fillPoly(specks, [corners.astype(np.int32)], rng.uniform(0.1, 0.9))
        light *= 1 - cv2.GaussianBlur(specks, (0, 0), softness)[..., None] * rng.uniform(0.8, 1, 3)
    for _ in range(rng.integers(3)):
        fibre = _stroke(light, rng, rng.uniform(20, 200), int(rng.integers(1, 3)), 0.2)
        light *= 1 - fibre[..., None] * rng.uniform(0.4, 0.7, 3)


def _bubble(light: np.ndarray, rng: Generator) -> None:
    for _ in range(rng.integers(1, 4)):
        x, y = _offsets(light, rng)
        radius = rng.uniform(2.5, 12) ** 2
        outside = np.hypot(x, y * rng.uniform(1, 1.4)) - radius
        outside += _clouds(light, rng, 1.5 * radius) * radius * rng.uniform(0, 0.15)
        inside = outside < 0
        hazy = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.4, 1.5))
        grey = hazy.mean(axis=2, keepdims=True)
        light[inside] = ((hazy + (grey - hazy) * rng.uniform(0, 0.4)) * rng.uniform(0.85, 1))[
            inside
        ]
        meniscus = np.exp(-((outside / rng.uniform(0.8, 3)) ** 2))
        light *= 1 - rng.uniform(0.3, 0.85) * meniscus[..., None]


def _cover_slip(light: np.ndarray, rng: Generator) -> None:
    height, width = light.shape[:2]
    y, x = np.ogrid[:height, :width]
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.06)
    beyond = (x - rng.uniform(0, width)) * np.cos(angle) + (y - rng.uniform(0, height)) * np.sin(
        angle
    )
    edge = np.exp(-((beyond / rng.uniform(0.8, 5)) ** 2)) * (1 + 0.2 * _clouds(light, rng, 6))
    mountant = beyond - rng.uniform(5, 30) + 6 * _clouds(light, rng, 50)
    shade = rng.uniform(0.3, 0.8) * edge + rng.uniform(0, 0.4) * np.exp(-(mountant**2) / 3)
    shade += rng.uniform(0, 0.12) * (beyond > 0)
    light *= 1 - shade.clip(0, 0.85)[..., None] * rng.uniform(0.9, 1, 3)


def _pen(light: np.ndarray, rng: Generator) -> np.ndarray:
    ink = (_INKS[rng.integers(len(_INKS))] * rng.uniform(0.75, 1.2, 3)).clip(5, 250)
    opacity = 1.0 if rng.random() < 0.5 else rng.uniform(0.25, 0.65)
    cover = np.zeros(light.shape[:2], np.float32)
    width = int(rng.uniform(2.5, 10) ** 2)
    for _ in range(rng.integers(1, 4)):
        length = rng.uniform(1, width) if rng.random() < 0.3 else rng.uniform(80, 700)
        cover = np.maximum(cover, _stroke(light, rng, length, width, 0.08))
    # Ink lies on the cover slip, above the focus; it frays at its edges and dries in patches.
    cover = cv2.GaussianBlur(cover, (0, 0), 3)
    fraying = rng.uniform(0.02, 0.15) * _clouds(light, rng, rng.uniform(2, 9))
    cover = ((cover * (1 + 2 * fraying) - 0.4) * rng.uniform(3, 10)).clip(0, 1)
    mottle = 1 + rng.uniform(0.03, 0.2) * (_clouds(light, rng, 25) + _clouds(light, rng, 3) / 2)
    if opacity < 1:
        light *= (ink / 255) ** (cover * opacity * mottle.clip(0.3))[..., None]
    else:
        light += (ink * mottle[..., None] - light) * cover[..., None]
    return cover * opacity > _OPAQUE


def _shadow(light: np.ndarray, rng: Generator) -> None:
    for _ in range(rng.integers(1, 4)):
        x, y = _offsets(light, rng)
        distance = np.hypot(x, y / rng.uniform(1, 3)) / rng.uniform(3, 12) ** 2
        shade = rng.uniform(0.08, 0.5) * np.exp(-(distance ** rng.uniform(2, 6)))
        light *= 1 - shade[..., None] * rng.uniform(0.85, 1, 3)


def _vignette(light: np.ndarray, rng: Generator) -> None:
    """Darker corners: of the whole picture, or of each field that a scanner stitched."""
    size = np.array(light.shape[:2])
    stitched = rng.random() < 0.5
    field, start = (rng.uniform(40, 160, 2), rng.random(2)) if stitched else (size, np.zeros(2))
    y, x = ((np.arange(size[axis]) / field[axis] + start[axis]) % 1 - 0.5 for axis in (0, 1))
    strength = rng.uniform(0.05, 0.3 if stitched else 1)
    light *= 1 - strength * (x**2 + y[:, None] ** 2)[..., None]


def _unscanned(light: np.ndarray, rng: Generator) -> np.ndarray:
    height, width = light.shape[:2]
    block = int(rng.integers(16, 97))
    y, x = np.ogrid[:height, :width]
    clouds = _clouds(light, rng, block * 3)
    skipped = clouds > np.quantile(clouds, rng.uniform(0.55, 0.92))
    skipped = skipped[y // block * block, x // block * block]
    light[skipped] = rng.choice([0, 255, rng.uniform(200, 250)], p=(0.45, 0.4, 0.15))
    return skipped


# In the order in which light meets them, each with its chance.
_FLAWS: dict[str, tuple[_Flaw, float]] = {
    "tint": (_tint, 0.5),
    "dust": (_dust, 0.5),
    "bubble": (_bubble, 0.2),
    "cover slip": (_cover_slip, 0.2),
    "pen": (_pen, 0.45),
    "shadow": (_shadow, 0.3),
    "vignette": (_vignette, 0.25),
    "unscanned": (_unscanned, 0.2),
}
ARTEFACTS = tuple(_FLAWS)
