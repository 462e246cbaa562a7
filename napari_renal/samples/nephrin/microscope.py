"""A sheet of podocytes, wrapped on capillaries and seen through a fluorescence microscope."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from numpy.random import Generator
from scipy import fft

from napari_renal.errors import RenalError
from napari_renal.files import atomic_file
from napari_renal.samples.nephrin.fields import blur, clouds, distance_to, ramp
from napari_renal.samples.nephrin.podocytes import PROCESS_WIDTH, grow_sheet

NEPHRIN_MPP = 0.0227
FOOT_PROCESS, SLIT_DIAPHRAGM = 1, 2
_SIZES_PX = range(64, 4097)
_SLIT_HALF_WIDTH_PX = 1.92
_SMALLEST_PROCESS_PX = 30


class NephrinImage(NamedTuple):
    image: np.ndarray  # uint8 photon counts
    mask: np.ndarray  # 1 foot process, 2 slit diaphragm; only where the sheet is sharp

    def write(self, path: Path | str) -> Path:
        """Write the image as a calibrated ImageJ TIFF."""
        with atomic_file(Path(path)) as scratch:
            tifffile.imwrite(
                scratch,
                self.image,
                imagej=True,
                resolution=(1 / NEPHRIN_MPP, 1 / NEPHRIN_MPP),
                metadata={"unit": "um", "axes": "YX"},
                compression="zlib",
            )
        return Path(path)


def synthetic_nephrin(
    size_px: int = 1024,
    *,
    seed: int = 0,
    effacement: float = 0.0,
    blur_nm: float = 80.0,
    photons: float = 7.0,
    coverage: float = 0.6,
) -> NephrinImage:
    """A square nephrin image at NEPHRIN_MPP, with its mask.

    `effacement` runs from 0 (healthy) to 1. `blur_nm` is the full width of the slit at half its
    height: about 80 for STED and 250 for confocal. `photons` is the slit's usual count above the
    background, and `coverage` roughly the share of the frame that shows the sheet. The mask does
    not depend on `blur_nm` or `photons`.
    """
    if size_px not in _SIZES_PX:
        raise RenalError(f"Give size_px as a whole number from {_SIZES_PX[0]} to {_SIZES_PX[-1]}.")
    if not (0 <= effacement <= 1 and 0 <= coverage <= 1):
        raise RenalError("Give effacement and coverage as numbers from 0 to 1.")
    if not (10 <= blur_nm <= 1000 and 0 < photons <= 100):
        raise RenalError("Give blur_nm from 10 to 1000, and photons above 0 and up to 100.")
    rng = np.random.default_rng(seed)
    depth, edge_on = _capillaries(rng, size_px, coverage)
    width_px = rng.uniform(10.6, 13.1) * (1 + 1.9 * effacement)
    first, process = _drape(rng, depth, edge_on, width_px, effacement)
    to_first, to_second = distance_to(first), distance_to(~first)
    to_slit = np.abs(blur(to_first - to_second + np.where(first, 0.5, -0.5), 0.8))

    # The sheet ends sharply where it turns edge-on; elsewhere it sinks out of focus.
    fade_px = rng.uniform(8, 45)
    sharp = ramp(depth + 3 * clouds(rng, size_px, 14), -fade_px / 2, fade_px / 2)
    sharp += (ramp(depth, 0, 12) - sharp) * edge_on
    slit = to_slit < _SLIT_HALF_WIDTH_PX
    # A foot process lies between two processes of the other cell, so a wide bay is not one.
    between = np.where(
        first, _enclosed(to_second, 1.15 * width_px), _enclosed(to_first, 1.15 * width_px)
    )
    mask = _whole_processes(process & between & ~slit, sharp > 0.5).astype(np.uint8) * FOOT_PROCESS
    mask[slit & (sharp > 0.4)] = SLIT_DIAPHRAGM
    light = _light(rng, to_slit, depth, edge_on, sharp, blur_nm / 2.355 / (1000 * NEPHRIN_MPP))
    return NephrinImage(_detect(rng, light * photons), mask)


def random_nephrin(size_px: int, *, seed: int) -> NephrinImage:
    """An image of random disease, microscope and brightness, for training."""
    rng = np.random.default_rng([seed, 1])
    confocal = rng.random() < 0.25
    return synthetic_nephrin(
        size_px,
        seed=seed,
        effacement=rng.random() ** 1.5 if rng.random() < 0.45 else 0,
        blur_nm=rng.uniform(120, 250) if confocal else rng.uniform(60, 115),
        photons=np.exp(
            rng.uniform(np.log(18 if confocal else 3.8), np.log(60 if confocal else 24))
        ),
        coverage=rng.uniform(0.35, 1),
    )


def _capillaries(rng: Generator, size: int, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance inside the visible sheet, and how far the sheet ends edge-on there."""
    height = np.abs(clouds(rng, size, rng.uniform(280, 450)))
    shown = height <= np.quantile(height, coverage) if coverage else np.zeros(height.shape, bool)
    shown = blur(shown, 9) > 0.5
    depth = blur(distance_to(~shown) - distance_to(shown), 3)
    return depth, ramp(clouds(rng, size, 300), -0.2, 0.5)


def _drape(
    rng: Generator, depth: np.ndarray, edge_on: np.ndarray, width_px: float, effacement: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels the first cell covers, and which lie beyond the base of a foot process."""
    size, zoom = len(depth), width_px / PROCESS_WIDTH
    sheet = grow_sheet(rng, fft.next_fast_len(int((size + 160) / zoom) + 16, True), effacement)
    foreshortening = 20 * edge_on * np.exp(-depth.clip(0) / 24)
    maps = []
    for position, slope in zip(np.indices(depth.shape), np.gradient(blur(depth, 8)), strict=True):
        wander = 7 * clouds(rng, size, 120) + rng.uniform(0.7, 1.5) * clouds(rng, size, 22)
        wander += rng.uniform(0.15, 0.4) * (1 + 2 * effacement) * clouds(rng, size, 7)
        maps.append(((position + 80 + wander - foreshortening * slope) / zoom).astype(np.float32))
    cell, process = (
        cv2.remap(plane, maps[1], maps[0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for plane in (sheet.cell, sheet.process)
    )
    return cell > 0, process > 0.5


def _enclosed(to_cell: np.ndarray, radius_px: float) -> np.ndarray:
    """Where a disc cannot reach without touching the cell."""
    return distance_to(to_cell > radius_px) > radius_px


def _whole_processes(candidates: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    """Keep the foot processes that are in focus from base to tip, and are no mere sliver."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    opened = cv2.morphologyEx(candidates.astype(np.uint8), cv2.MORPH_OPEN, cross)
    _, labels = cv2.connectedComponents(opened)
    area, in_focus = np.bincount(labels.ravel()), np.bincount(labels.ravel(), sharp.ravel())
    keep = (in_focus >= _SMALLEST_PROCESS_PX) & (in_focus > 0.85 * area)
    keep[0] = False
    return keep[labels] & sharp


def _light(
    rng: Generator,
    to_slit: np.ndarray,
    depth: np.ndarray,
    edge_on: np.ndarray,
    sharp: np.ndarray,
    sigma_px: float,
) -> np.ndarray:
    """Brightness, on a scale where the slit is about 1 above its background."""
    size = len(depth)

    def patchy(strength: float, scale_px: float) -> np.ndarray:
        return np.exp(strength * clouds(rng, size, scale_px) - strength**2 / 2)

    beads = patchy(rng.uniform(0.15, 0.45), 2.5) * patchy(0.15, 12) * patchy(0.25, 130)
    slit = (1.2 - to_slit).clip(0, 1) * beads
    focused = blur(slit * sharp, sigma_px) * (1 + 0.5 * edge_on * np.exp(-depth.clip(0) / 20))
    focused += 0.5 * blur(slit * sharp * (1 - sharp), 2 + sigma_px)
    rim = np.exp(-(((depth - 3) / rng.uniform(1.2, 4)) ** 2)) * edge_on * patchy(0.6, 3)
    specks = (rng.random((size, size)) < rng.uniform(0, 4e-4)) * rng.exponential(5, (size, size))
    clumps = (rng.random((size, size)) < 5e-6) * rng.exponential(150, (size, size))
    focused += blur(rim * beads * rng.uniform(0.1, 0.4) + specks + blur(clumps, 2.2), sigma_px)
    focused *= 1.65 * sigma_px

    # Out of focus, the sheet is a granular haze that lingers beyond the last sharp line.
    beyond = (1 - sharp) * np.exp(depth.clip(max=0) / rng.uniform(20, 110)) * (1 - 0.85 * edge_on)
    haze = beyond * rng.uniform(0.15, 0.9) * patchy(0.45, 70) * patchy(0.15, 12)
    haze *= blur(patchy(0.4, 2.5), sigma_px * 0.7) * (0.8 + 1.6 * blur(slit, 4 + sigma_px))
    glow = blur(sharp, 8) * rng.uniform(0.1, 0.55) * patchy(0.35, 140)
    return focused + haze + glow + rng.uniform(0.08, 0.45) * patchy(0.3, 300)


def _detect(rng: Generator, photons: np.ndarray) -> np.ndarray:
    """Count photons. Some detectors average several scans, which lowers the noise."""
    scans = rng.uniform(1, 1.8)
    return (rng.poisson(photons * scans) / scans).round().clip(0, 255).astype(np.uint8)
