"""What a training is asked to do. Importing this imports no torch."""

from dataclasses import dataclass

from napari_renal.errors import ModelError
from napari_renal.learn.settings import PRESETS

DEFAULT_MINUTES = 5.0
MAX_MINUTES = 60 * 24 * 14


@dataclass(frozen=True, slots=True)
class Request:
    minutes: float = DEFAULT_MINUTES  # at most, of training; reading and validation come on top
    steps: int | None = None  # for each network, in place of minutes: the result is repeatable
    new_classes: tuple[str, ...] = ()
    new_lesions: bool = True  # take on every lesion that has enough examples
    preset: str | None = None  # train a paper's network from scratch, rather than tune
    imagenet: bool = False  # download ImageNet weights for the preset's encoder
    restart: bool = False  # discard an interrupted training, rather than resume it
    device: str = "auto"
    seed: int = 0
    learning_rate: float | None = None  # by default low, and a little higher for new classes
    species: str | None = None  # of the slides to use; by default their only one, or the study's

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= MAX_MINUTES or (self.steps is not None and self.steps < 1):
            raise ModelError(f"Give a budget of over 0 and at most {MAX_MINUTES} minutes.")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise ModelError("Give a learning rate between 0 and 1, such as 0.0003.")
        if self.preset is not None and self.preset not in PRESETS:
            raise ModelError(f"There is no preset {self.preset!r}. Choose {', '.join(PRESETS)}.")
