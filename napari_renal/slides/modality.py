"""Telling bright-field from fluorescence where a file holds only red, green and blue."""

from __future__ import annotations

from enum import StrEnum

import numpy as np

_NOISE = 12  # grey levels


class Modality(StrEnum):
    BRIGHTFIELD = "bright-field"
    FLUORESCENCE = "fluorescence"


def rgb_modality(pixels: np.ndarray) -> Modality:
    """Judge a sample of 8-bit colours, shaped (N, 3), by ratios: exposure must not matter.

    A lamp lights all three colours and glass is the brightest thing in view. A fluorophore
    lights one or two, and the picture is mostly background with a thin tail of signal.
    """
    brightest, dimmest = pixels.max(axis=1), pixels.min(axis=1)
    floor, median, peak = np.percentile(brightest, [1, 50, 99.9])
    if peak - floor <= _NOISE:
        return Modality.BRIGHTFIELD  # an empty slide
    lit = brightest > floor + 0.2 * (peak - floor)
    if np.median(dimmest[lit] / brightest[lit]) < 0.2:
        return Modality.FLUORESCENCE
    if median - floor > 0.35 * (peak - floor):
        return Modality.BRIGHTFIELD
    is_grey = np.percentile(brightest - dimmest, 99) <= _NOISE
    if floor > (0.5 if is_grey else 0.25) * peak:
        return Modality.BRIGHTFIELD  # dense tissue or uneven glass: nothing in it is black
    # Mostly dark. A field stop or black padding leaves what is lit bright in every colour.
    if np.median(dimmest[lit]) > 0.55 * peak and not is_grey:
        return Modality.BRIGHTFIELD
    return Modality.FLUORESCENCE


def colours_by_signal(pixels: np.ndarray) -> list[int]:
    """The colours of an RGB fluorescence export, empty ones last; only one if it is grey."""
    if np.ptp(pixels, axis=1).max() <= 2:
        return [0]
    peaks = np.percentile(pixels, 99.9, axis=0)
    return sorted(range(3), key=lambda colour: bool(peaks[colour] < 0.3 * peaks.max()))
