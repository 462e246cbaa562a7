"""What a run is told."""

from dataclasses import dataclass

from napari_renal.errors import ModelError
from napari_renal.models.runtime import core_count
from napari_renal.study.slide_fields import SPECIES

_MAX_THREADS = 8


@dataclass(frozen=True, slots=True)
class RunOptions:
    species: str = "human"
    device: str = "auto"
    tta: bool = False  # average over the four flips, at four times the cost
    channel: int = 0  # fluorescence only
    z: int | None = None  # fluorescence only; None is the maximum projection
    threads: int | None = None  # None uses every core

    def __post_init__(self) -> None:
        if self.species not in SPECIES:
            raise ModelError(f"There is no species {self.species!r}. Choose human or mouse.")

    @property
    def thread_count(self) -> int:
        return self.threads or min(core_count(), _MAX_THREADS)
