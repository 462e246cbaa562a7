"""Two podocytes that interdigitate on a flat sheet.

Each cell has branching ridges, its major processes. Stripes grow across the bands between the
ridges and belong to the two cells in turn: those are the foot processes. The slit diaphragm is the
border between the cells.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage
from skimage.morphology import skeletonize

from napari_renal.samples.nephrin.fields import blur, clouds, distance_to

PROCESS_WIDTH = 5.0  # in pixels of the sheet
_DIRECTIONS = 8


@dataclass(frozen=True, slots=True)
class Sheet:
    cell: np.ndarray  # above 0 in one podocyte and below 0 in the other
    process: np.ndarray  # above 0.5 beyond the base of a foot process


def grow_sheet(rng: Generator, size: int, effacement: float) -> Sheet:
    band = PROCESS_WIDTH * rng.uniform(4.9, 6.6) * (1 - 0.35 * effacement)
    territory = _territories(rng, size, 2 * band)
    ridges = skeletonize(territory), skeletonize(~territory)
    to_first, to_second = distance_to(ridges[0]), distance_to(ridges[1])
    across = to_first / (to_first + to_second)
    stripes = _stripes(rng, _headings(rng, across, band))

    def ridge_width() -> np.ndarray:
        bare = 0.9 * rng.random() ** 2 * np.maximum(clouds(rng, size, 1.3 * band) - 0.9, 0)
        ragged = np.exp(0.22 * clouds(rng, size, PROCESS_WIDTH))
        half = PROCESS_WIDTH * (0.36 + 1.3 * bare) + 0.17 * band * effacement
        return np.minimum(half * ragged, 0.45 * (to_first + to_second))

    past_first, past_second = to_first - ridge_width(), to_second - ridge_width()
    first = ((stripes > 0) | (past_first < 0)) & (past_second > 0)
    held = [(past_first < -1) | ridges[0], (past_second < -1) | ridges[1]]
    first = _relax(first, *held)
    held[0] |= _stalks(first, ridges[0]) & ~held[1]
    held[1] |= _stalks(~first, ridges[1]) & ~held[0]
    rounded = _relax(first, *held)
    first = _rooted(rounded, ridges[0])
    first = ~_rooted(~first, ridges[1])
    in_stripe = ((stripes > 0) == first) | (first != rounded) | (np.abs(across - 0.5) < 0.22)
    process = in_stripe & (np.where(first, past_first, past_second) > 0.25 * PROCESS_WIDTH)
    return Sheet(blur(first, 0.22 * PROCESS_WIDTH) - 0.5, blur(process, 0.7))


def _frequencies(size: int) -> np.ndarray:
    return fft.rfftfreq(size) + 1j * fft.fftfreq(size)[:, None]


def _territories(rng: Generator, size: int, wavelength: float) -> np.ndarray:
    """A maze of two interlocking areas, with a grain in one direction."""
    frequency = _frequencies(size) * wavelength
    response = np.exp(-(((np.abs(frequency) - 1) / 0.3) ** 2))
    response *= np.exp(rng.uniform(0, 1.5) * np.cos(2 * np.angle(frequency) + rng.uniform(0, 7)))
    noise = fft.rfft2(rng.standard_normal((size, size)))
    return fft.irfft2(noise * response, (size, size)) > 0


def _headings(rng: Generator, across: np.ndarray, band: float) -> np.ndarray:
    """The direction of the foot processes: across their band, with a slant that wanders."""
    dy, dx = np.gradient(across)
    doubled = (dx + 1j * dy) ** 2
    heading = np.arctan2(blur(doubled.imag, band / 5), blur(doubled.real, band / 5)) / 2
    heading += rng.uniform(0.25, 0.48) * clouds(rng, len(across), 1.5 * band)
    return heading + rng.uniform(0.1, 0.32) * clouds(rng, len(across), band / 3)


def _stripes(rng: Generator, headings: np.ndarray) -> np.ndarray:
    """Filter noise again and again along the headings, until it settles into even stripes."""
    size = len(headings)
    frequency = _frequencies(size) * 2 * PROCESS_WIDTH
    angles = np.arange(_DIRECTIONS)[:, None, None] * np.pi / _DIRECTIONS
    ring = np.exp(-(((np.abs(frequency) - 1) / 0.45) ** 2))
    filters = (ring * np.exp(-6 * np.cos(np.angle(frequency) - angles) ** 2)).astype(np.float32)
    weights = np.exp(-12 * np.sin(headings - angles.astype(np.float32)) ** 2)
    weights /= weights.sum(axis=0)
    stripes = rng.standard_normal((size, size), np.float32)
    for _ in range(7):
        filtered = (fft.irfft2(fft.rfft2(stripes) * filters, (size, size)) * weights).sum(axis=0)
        stripes = np.tanh(2.5 * filtered / filtered.std())
    return filtered / filtered.std() + rng.uniform(0.15, 0.4) * clouds(rng, size, 2 * PROCESS_WIDTH)


def _relax(first: np.ndarray, held_first: np.ndarray, held_second: np.ndarray) -> np.ndarray:
    """Let the processes press on each other, which evens their widths and rounds their tips."""
    cell = np.where(first, 1, -1).astype(np.float32)
    for _ in range(3):
        cell[held_first], cell[held_second] = 1, -1
        cell = np.tanh(
            7 * (blur(cell, 0.3 * PROCESS_WIDTH) - 0.7 * blur(cell, 0.7 * PROCESS_WIDTH))
        )
    return cell > 0


def _stalks(cell: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The shortest links that join a cell's stray stripes to the rest of it."""
    rooted = _rooted(cell, ridges)
    distance, nearest = ndimage.distance_transform_edt(~rooted, return_indices=True)
    strays, count = ndimage.label(cell & ~rooted)
    stalks = np.zeros(cell.shape, np.uint8)
    for y, x in ndimage.minimum_position(distance, strays, np.arange(count) + 1) if count else ():
        cv2.line(stalks, (int(x), int(y)), nearest[::-1, y, x].tolist(), 1, 2)
    return stalks > 0


def _rooted(cell: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The parts of a cell that are joined to its ridges."""
    _, parts = cv2.connectedComponents(cell.astype(np.uint8), connectivity=4)
    return cell & np.isin(parts, parts[ridges & cell])
