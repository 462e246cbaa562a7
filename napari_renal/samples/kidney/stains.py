"""What tissue is made of, and how each stain colours it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from napari_renal.errors import RenalError

STAINS = ("PAS", "H&E", "trichrome", "silver")


class Material(IntEnum):
    SPACE = 0
    STROMA = 1
    COLLAGEN = 2
    MEMBRANE = 3
    PROXIMAL = 4
    DISTAL = 5
    BRUSH = 6
    MESANGIUM = 7
    SCAR = 8
    MUSCLE = 9
    CAST = 10
    BLOOD = 11
    NUCLEUS = 12


# The light that each material lets through in each stain, then how grainy it is.
_LOOKS = {
    Material.SPACE: ("fdfcfd", "fdfbfd", "fcfcfc", "fdfbfc", 0.5),
    Material.STROMA: ("e2c4e4", "f0cce4", "b4c0d8", "b8a0b4", 0.55),
    Material.COLLAGEN: ("cf8ccf", "e6a0ce", "6f90c0", "66505f", 0.35),
    Material.MEMBRANE: ("a83ca6", "d476b8", "587ab4", "2c1c2c", 0.22),
    Material.PROXIMAL: ("c79ad0", "dc74b4", "b4506c", "dc80ac", 0.2),
    Material.DISTAL: ("d2b4dc", "dc94c8", "bc7890", "e0a0c0", 0.24),
    Material.BRUSH: ("c46cc0", "e490c4", "a87c9c", "c080a4", 0.3),
    Material.MESANGIUM: ("ac54b0", "d070b4", "8868a0", "5c3850", 0.35),
    Material.SCAR: ("c868be", "e69aca", "7c98c8", "80607c", 0.17),
    Material.MUSCLE: ("cc98d0", "dc70b0", "b85470", "d484a8", 0.22),
    Material.CAST: ("b840a8", "e888c0", "8c90c4", "d078a4", 0.06),
    Material.BLOOD: ("dcbcd8", "d83868", "c02840", "d84878", 0.1),
    Material.NUCLEUS: ("6858a8", "603890", "582c50", "683068", 0.28),
}


@dataclass(frozen=True, eq=False)
class Appearance:
    """A stain as one laboratory and one scanner show it."""

    density: np.ndarray  # optical density of each material, in red, green and blue
    grain: np.ndarray
    glass: np.ndarray
    blur_um: float = 0.3
    noise: float = 1.2

    @classmethod
    def of(cls, stain: str) -> Appearance:
        if stain not in STAINS:
            raise RenalError(f"There is no stain '{stain}'. Choose from {', '.join(STAINS)}.")
        rows = [_LOOKS[material] for material in Material]
        colours = np.array([list(bytes.fromhex(str(row[STAINS.index(stain)]))) for row in rows])
        grain = np.array([row[-1] for row in rows])
        return cls(-np.log(colours / 255), grain, glass=np.array([244.0, 242.0, 245.0]))

    @classmethod
    def random(cls, rng: np.random.Generator, stain: str | None = None) -> Appearance:
        usual = cls.of(stain or str(rng.choice(STAINS, p=(0.4, 0.3, 0.15, 0.15))))
        density = usual.density * rng.lognormal(0, 0.17, (len(Material), 1))
        density *= rng.lognormal(0, 0.05, density.shape)
        # Counterstain bleeds into everything, and each scanner mixes the channels its own way.
        density[1:] += rng.uniform(0, 0.15) * usual.density[Material.NUCLEUS]
        density = density @ (np.eye(3) + rng.normal(0, 0.05, (3, 3))) * rng.lognormal(0, 0.24)
        return cls(
            density.clip(0),
            usual.grain * rng.uniform(0.7, 1.4) * rng.lognormal(0, 0.15, len(Material)),
            glass=rng.uniform(222, 250) + rng.uniform(-5, 5, 3),
            blur_um=rng.uniform(0.2, 0.75),
            noise=rng.uniform(0.5, 3),
        )
