"""Smooth random images, and distances."""

import cv2
import numpy as np
from numpy.random import Generator


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_px)


def clouds(rng: Generator, size_px: int, scale_px: float) -> np.ndarray:
    """Noise with about unit variance whose bumps are about `scale_px` across."""
    cells = int(2 * size_px / scale_px) + 4
    coarse = 3.5 * blur(rng.standard_normal((cells + 6, cells + 6)), 1)[3:-3, 3:-3]
    step = scale_px / 2
    full = cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)
    return full[int(step) : int(step) + size_px, int(step) : int(step) + size_px]


def distance_to(mask: np.ndarray) -> np.ndarray:
    distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.sqrt(np.rint(np.minimum(distance, 2 * len(mask)) ** 2))  # its last bit varies


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    return np.clip((values - zero) / (one - zero), 0, 1)
