"""How long and how hard to train, and the papers' own choices as presets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from napari_renal.models.card import BORDER, Network


def is_half_enough(right_at: Callable[[float], float]) -> bool:
    """Half of what few labels teach overfits less, but mends no error of which a network is sure.

    `right_at` gives how much of the taught ground is right with that share of the change.
    """
    none, half, whole = map(right_at, (0, 0.5, 1))
    return half - none >= (whole - none) / 4


@dataclass(frozen=True, slots=True)
class Schedule:
    """Training ends at `steps` or after `minutes`, whichever comes first."""

    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 2e-3
    batch_size: int = 12
    patch_px: int = 160
    keep_statistics: bool = False  # leave batch normalisation as it is
    head_rate: float = 1.0  # how much faster the last layer learns
    muon: bool = False  # step with Muon instead of AdamW
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.steps or self.minutes):
            raise ValueError("A schedule needs steps or minutes.")

    def share_done(self, steps: int, seconds: float) -> float:
        by_steps = steps / self.steps if self.steps else 0
        by_time = seconds / (60 * self.minutes) if self.minutes else 0
        return max(by_steps, by_time)


@dataclass(frozen=True, slots=True)
class Objective:
    cross_entropy: float = 1.0
    dice: float = 1.0
    channel_weights: Mapping[str, float] = field(default_factory=lambda: {BORDER: 2.0})


@dataclass(frozen=True, slots=True)
class Preset:
    network: Network
    objective: Objective
    pretrained: bool  # whether the encoder starts from ImageNet weights, which are downloaded


PRESETS = {
    "flash": Preset(
        Network(encoder="vgg13_bn", depth=4, decoder_channels=(512, 256, 128, 64)),
        Objective(dice=0, channel_weights={BORDER: 10.0}),
        pretrained=False,
    ),
    "dlrs": Preset(
        Network(architecture="deeplabv3", encoder="tu-resnet101", depth=5),
        Objective(dice=0, channel_weights={}),
        pretrained=True,
    ),
    "igan": Preset(
        Network(architecture="deeplabv3plus", encoder="tu-efficientnet_b3", depth=5),
        Objective(cross_entropy=0, channel_weights={}),
        pretrained=True,
    ),
}
