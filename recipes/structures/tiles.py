"""Real tiles without structure labels, labelled by the teacher and its pupil together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from napari_renal.learn.data.examples import Example, Source, grown
from napari_renal.models import Model
from napari_renal.models.card import BORDER
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import Scaled, load_network
from recipes import regions
from recipes.glomeruli.data import estimated_mpp
from recipes.public import NOT_LABELLED, Item, read_set
from recipes.running import cached
from recipes.structures import data as sets
from recipes.structures import teacher
from recipes.structures.unknown import wide_glass

SIDE_PX = 28 * teacher.TOKEN_PX
# How many tiles each set gives, and their weight in the mix.
SHARES = {
    "glomeruli/hubmap2021": (360, 20),
    "glomeruli/hubmap-frozen": (60, 4),
    "glomeruli/he2024": (160, 8),
    "glomeruli/cgmh": (220, 9),
    "glomeruli/bupt": (70, 3),
    "glomeruli/mouse-he": (70, 3),
    "structures/hubmap-microvessels": (90, 8),
    "unlabelled-more": (200, 13),
}
SURE, POSSIBLE = 0.55, 0.2
_CORE, _RIM, _CAPSULE, _TUFT, _VEIN = map(
    sets.CHANNELS.index, ("tubule", BORDER, "capsule", "tuft", "vein")
)


@dataclass
class Tile:
    image: np.ndarray
    glomeruli: np.ndarray  # the set's own mask, or NOT_LABELLED


Seen = dict[str, tuple[list[Tile], np.ndarray]]  # each set's tiles, and the teacher's odds as bytes


def _scaled(name: str, item: Item) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image, its glomeruli, and where a tile may be centred."""
    mpp = sets.MOUSE_MPP if "mouse" in name else sets.HUMAN_MPP
    image, mask = item.at(mpp, own_mpp=None if item.row["mpp"] else estimated_mpp(item))
    if not name.startswith("glomeruli"):
        mask = np.full_like(mask, NOT_LABELLED)
    room = [(0, max(0, SIDE_PX - size)) for size in mask.shape]
    image, mask = np.pad(image, [*room, (0, 0)], "symmetric"), np.pad(mask, room, "symmetric")
    stained = cv2.blur(image, (61, 61)).min(axis=2) < (225 if "more" in name else 210)
    return image, mask, stained & ~regions.drawn(item, mask.shape, regions.TUMOUR)


def tiles(data: Path, name: str, count: int, split: str = "train") -> Iterator[Tile]:
    rng = np.random.default_rng(0)
    items = [item for item in read_set(data, name, split) if float(item.row["mpp"] or 1) < 3.3]
    items = [i for i in items if (i.image[::8, ::8, 1] < 215).mean() > 0.04]
    odds = np.array([13 if item.row["stain"] == "SiriusRed" else 1 for item in items], float)
    odds[["nephrectomy" in item.row["group"] for item in items]] = 12
    for item, share in zip(items, rng.multinomial(count, odds / odds.sum()), strict=True):
        if not share:
            continue
        image, mask, stained = _scaled(name, item)
        if len(places := np.argwhere(stained[::8, ::8]) * 8):
            for centre in rng.choice(places, share):
                y, x = np.clip(centre - SIDE_PX // 2, 0, np.subtract(mask.shape, SIDE_PX))
                place = np.s_[y : y + SIDE_PX, x : x + SIDE_PX]
                yield Tile(image[place].copy(), mask[place].copy())


@torch.no_grad()
def pupil_probabilities(pupil: Scaled, image: np.ndarray) -> np.ndarray:
    """The mean over the tile and its half turn, among the channels that the teacher has."""
    margin = (32 - len(image) % 16) // 2
    wide = torch.from_numpy(cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_REFLECT))
    with torch.autocast("cpu", torch.bfloat16):
        logits = pupil(torch.stack([wide, wide.flip(0, 1)]))
    upright, turned = logits[:, : len(sets.CHANNELS)].float().softmax(1)
    return ((upright + turned.flip(1, 2)) / 2)[:, margin:-margin, margin:-margin].numpy()


def combined(taught: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The mean of the teacher and the pupil, each overruled where overlays show it to err.

    The pupil calls dilated tubules veins, and the teacher sees glomeruli in infiltrates.
    """
    ours, theirs = known + known[_VEIN] * taught, taught + taught[[_CAPSULE, _TUFT]].sum(0) * known
    ours[_VEIN] -= known[_VEIN]
    theirs[[_CAPSULE, _TUFT]] -= taught[[_CAPSULE, _TUFT]]
    return np.stack([cv2.GaussianBlur(plane, (0, 0), 0.7) for plane in (ours + theirs) / 2])


def labels(tile: Tile, taught: np.ndarray, pupil: Scaled) -> np.ndarray:
    """Where the two are unsure, the label permits each channel that is possible."""
    odds = combined(taught / np.float32(255), pupil_probabilities(pupil, tile.image))
    possible = odds >= np.minimum(POSSIBLE, odds.max(0))
    is_tubule = odds[_CORE] + odds[_RIM] > SURE
    possible[:, is_tubule] = False
    # A faint rim is kept, or averaging would fuse neighbours.
    possible[_CORE] |= is_tubule & (odds[_RIM] < 1.3 * odds[_CORE])
    possible[_RIM] |= is_tubule & (odds[_RIM] > 0.55 * odds[_CORE])
    possible = np.where((odds.max(0) > SURE) & ~is_tubule, odds > SURE, possible)
    allowed = np.tensordot(1 << np.arange(len(odds)), possible, 1)
    # Both call glass beside a core a vein at times.
    allowed[(allowed & sets.VEIN > 0) & wide_glass(tile.image)] |= sets.BACKGROUND
    outlined = (tile.glomeruli > 0) & (tile.glomeruli != NOT_LABELLED)
    allowed[grown(outlined, -5) & (allowed & sets.GLOMERULUS == 0)] = sets.GLOMERULUS
    return allowed.astype(np.uint32)


def seen_by_teacher(data: Path, head: teacher.Head, folder: Path) -> Seen:
    def odds(own: list[Tile]) -> np.ndarray:
        return np.stack([np.uint8(teacher.probabilities(head, t.image) * 255 + 0.5) for t in own])

    found = {name: list(tiles(data, name, count)) for name, (count, _) in SHARES.items()}
    return {
        name: (own, cached(folder / f"{Path(name).name}.npy", partial(odds, own)))
        for name, own in found.items()
    }


def taught_sources(seen: Seen, pupil: Model) -> Iterator[Source]:
    network = load_network(pupil, SEGMENTER)
    for name, (own, odds) in seen.items():
        examples = [Example(t.image, labels(t, o, network)) for t, o in zip(own, odds, strict=True)]
        yield Source(examples, SHARES[name][1], focus_share=0, zoom=(0.85, 1.33), bend_px=4)
