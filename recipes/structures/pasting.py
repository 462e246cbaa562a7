"""Outlined arteries and tubules, shrunk and set into other tissue.

Few arterioles and few small tubules in scars are labelled. Both classes are pasted, or a seam
would give the class away.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from napari_renal.learn.data.examples import Example, grown, resize_image, resize_labels
from recipes.structures.data import ARTERY, BACKGROUND, CORE, RIM_PX, TUBULE, paint_tubules

_HALO_PX = 6
_LEAST_PX, _MOST_PX = 18, 64  # across, as pasted
_MOST_SHRINK = 2.2  # any more, and its nuclei would be too small


@dataclass
class Piece:
    image: np.ndarray
    allowed: np.ndarray
    mask: np.ndarray
    is_tubule: bool


def pieces(examples: Iterable[Example], kind: int) -> Iterator[Piece]:
    """Each whole `ARTERY` or `TUBULE`, with a little of what lies round it."""
    for example in examples:
        sure = (example.allowed != 0) & (example.allowed | kind == kind)
        seeds, _ = ndimage.label(example.allowed == CORE if kind == TUBULE else sure)
        room = _HALO_PX + RIM_PX
        for number, box in enumerate(ndimage.find_objects(seeds), 1):
            place = tuple(slice(max(side.start - room, 0), side.stop + room) for side in box)
            allowed, own = example.allowed[place], seeds[place] == number
            mask = grown(own, RIM_PX) & sure[place] if kind == TUBULE else own
            is_whole = not mask[[0, -1]].any() and not mask[:, [0, -1]].any()
            fits = _LEAST_PX < max(mask.shape) - 2 * _HALO_PX < _MOST_PX * _MOST_SHRINK
            is_known = kind == ARTERY or (allowed[grown(mask, 4)] != 0).mean() > 0.97
            if is_whole and fits and is_known and mask.sum() > 150:
                yield Piece(example.image[place], allowed, mask, kind == TUBULE)


def pasted(hosts: Sequence[Example], kinds: Sequence[Sequence[Piece]], count: int) -> list[Example]:
    rng, examples = np.random.default_rng(0), []
    hosts = [host for host in hosts if min(host.allowed.shape) > 2 * _MOST_PX]
    for index in rng.integers(len(hosts), size=count):
        example = Example(hosts[index].image.copy(), hosts[index].allowed.copy())
        chosen = [kind[rng.integers(len(kind))] for _ in range(2) for kind in kinds]
        example.focus = np.array([_paste(example, piece, rng) for piece in chosen])
        examples.append(example)
    return examples


def _paste(host: Example, piece: Piece, rng: np.random.Generator) -> np.ndarray:
    """Where there is most interstitium, tinted to match. Gives the x and y of its centre."""
    across = max(piece.mask.shape) - 2 * _HALO_PX
    zoom = np.clip(_MOST_SHRINK ** -rng.random(), _LEAST_PX / across, _MOST_PX / across)
    image = resize_image(piece.image, zoom)
    allowed, mask = (resize_labels(a, image.shape) for a in (piece.allowed, piece.mask))
    corners = rng.integers(np.subtract(host.allowed.shape, mask.shape), size=(12, 2))
    places = [np.s_[y : y + len(mask), x : x + mask.shape[1]] for y, x in corners]
    best = np.argmax([(host.allowed[place][mask] == BACKGROUND).sum() for place in places])
    ground, labels = host.image[places[best]], host.allowed[places[best]]

    density, around = (-np.log((pixels + 1.0) / 256) for pixels in (image, host.image[::4, ::4]))
    density *= np.clip(around.mean((0, 1)) / (density.mean((0, 1)) + 0.01), 0.4, 2.5) ** 0.9
    alpha = cv2.GaussianBlur(grown(mask, 2).astype(np.float32), (0, 0), 1)[..., None]
    ground[:] = alpha * np.exp(-density) * 255 + (1 - alpha) * ground
    labels[grown(mask, 5) & (labels != BACKGROUND)] = 0
    if piece.is_tubule:
        paint_tubules(labels, mask.astype(np.int32))
    else:
        labels[mask] = allowed[mask]
    return (corners[best] + np.divide(mask.shape, 2))[::-1]
