"""Train `structures`: on partial labels, then also on its own confident predictions, then on mouse.

Mouse images enter only in the short last stage, so that it can be repeated without each group.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from napari_renal.learn.examples import Example, Source, resize_image
from napari_renal.learn.settings import Schedule
from napari_renal.learn.training import train_segmenter
from napari_renal.models import Model, load_model
from napari_renal.models.card import Card, Output, Preset
from napari_renal.models.model import SEGMENTER
from napari_renal.segment.predictors import load_predictor
from napari_renal.study.classes import ARTERY, GLOMERULUS, LUMEN, TISSUE, TUBULE, TUFT, VEIN_OR_TEAR
from recipes import structure_data as sets
from recipes.credits import credits
from recipes.public import read_set
from recipes.running import arguments, show, stage

CARD = Card(
    name="structures",
    title="Tubules, tufts and arteries",
    description="Outlines tubules, glomerular tufts, arteries with their lumina, veins and tears.",
    mpp=sets.HUMAN_MPP,
    mouse=Preset(
        mpp=sets.MOUSE_MPP,
        min_area_um2={TUBULE: 60, TUFT: 57, ARTERY: 100, LUMEN: 5, VEIN_OR_TEAR: 341},
    ),
    quantize=True,
    requires=("tissue", "glomeruli"),
    channels=sets.CHANNELS,
    outputs=(
        Output(class_name=TUFT, channels=("tuft",), min_area_um2=341, inside=GLOMERULUS),
        Output(
            class_name=ARTERY,
            channels=("wall", "lumen"),
            min_area_um2=400,
            inside=TISSUE,
            outside=(GLOMERULUS,),
        ),
        Output(class_name=LUMEN, channels=("lumen",), min_area_um2=15, inside=ARTERY),
        Output(
            class_name=TUBULE,
            channels=("tubule",),
            border_px=sets.RIM_PX,
            core_threshold=0.75,
            min_area_um2=150,
            inside=TISSUE,
            outside=(GLOMERULUS, ARTERY),
        ),
        Output(
            class_name=VEIN_OR_TEAR,
            channels=("vein",),
            fill_holes=False,
            min_area_um2=700,
            max_size_px=1024,
            inside=TISSUE,
            outside=(GLOMERULUS, ARTERY, TUBULE),
        ),
    ),
    training="It starts from the glomeruli model and learns from partial public labels, synthetic "
    "tissue, its own confident predictions, and 162 model-labelled windows. In those, a "
    "vision-language model drew arteries, lumina, veins and interstitium, and prompted SAM 2.1 "
    "for most tubules. No pathologist has reviewed them.",
    limitations=(
        "Back-to-back tubules fuse where no basement membrane shows, above all in H&E. Tubular "
        "counts, sizes and distances need review; the tubular area suffers less.",
        "Atrophic tubules in scarred H&E are often missed, which raises the fibrosis score.",
        "Arterioles are often missed or called tubules, and fibrous bands can be called arteries.",
        "Lumina, veins and tears rest almost wholly on model-labelled and synthetic outlines.",
        "The mouse preset rests on eight patches, all used in training, so it is untested.",
    ),
    data=credits(
        *("neptune", "aachen-mouse", "cgmh", "hubmap-microvessels", "hubmap2021", "he2024"),
        *("bupt", "unlabelled", "synthetic"),
    ),
)
MOUSE = "structures/aachen-mouse"
CONFIDENT = 0.7


def labelled_sources(data: Path) -> list[Source]:
    neptune = list(read_set(data, "structures/neptune", "train"))

    def patches(*kinds: str) -> list[Example]:
        return [sets.neptune(item) for item in neptune if item.row["labelled_class"] in kinds]

    windows = sets.model_labelled(data)
    tiles = [item for item in read_set(data, "glomeruli/cgmh", "train") if (item.mask == 1).any()]
    return [
        Source(patches("proximal_tubule", "distal_tubule"), 16, 0.2),
        Source(patches("tuft", "glomerulus"), 10, 0.8),
        Source(patches("artery"), 7, 0.7),
        Source([sets.cgmh(item) for item in tiles[::3]], 8, 0.6),
        Source([example for window, example in windows if TUBULE in window["complete"]], 22, 0),
        Source(
            [example for window, example in windows if TUBULE not in window["complete"]], 22, 0.7
        ),
        Source([sets.synthetic(seed) for seed in range(100)], 15, 0.4),
    ]


def unlabelled_images(data: Path) -> Iterator[np.ndarray]:
    """Tissue-rich squares of training images, in every stain."""
    rng, side = np.random.default_rng(0), CARD.tile_px
    for name, count in (
        ("glomeruli/cgmh", 100),
        ("structures/hubmap-microvessels", 40),
        ("structures/neptune", 50),
        ("glomeruli/hubmap2021", 20),
        ("unlabelled", 4),
    ):
        items = [i for i in read_set(data, name, "train") if i.row["mpp"] and 0.4 < i.mpp < 2.1]
        for index in rng.permutation(len(items))[:count]:
            image = resize_image(items[index].image, items[index].mpp / CARD.mpp)
            corners = rng.integers(np.maximum(np.subtract(image.shape[:2], side), 1), size=(4, 2))
            yield min((image[y : y + side, x : x + side] for y, x in corners), key=np.mean)


def self_labelled(teacher: Model, image: np.ndarray) -> Example:
    """Model-labelled: the channels that the teacher, over four turns, leaves in question."""
    height, width = image.shape[:2]
    room = (0, CARD.tile_px - height), (0, CARD.tile_px - width), (0, 0)
    tile, predict = np.pad(image, room, "symmetric"), load_predictor(teacher, SEGMENTER, "cpu")
    turns = [np.rot90(predict(np.rot90(tile, k)[None])[0], -k, (1, 2)) for k in range(4)]
    probability = np.mean(turns, axis=0)[:, :height, :width]
    likely = probability > (1 - CONFIDENT) / CONFIDENT * probability.max(axis=0)
    allowed = np.tensordot(1 << np.arange(len(likely)), likely, 1).astype(np.uint32)
    return Example(image, allowed)


def finish(data: Path, sources: list[Source], start: Model, out: Path, without: str = "") -> None:
    items = read_set(data, MOUSE, "train", "validation")
    mouse = Source([sets.aachen(item) for item in items if item.row["group"] != without], 80, 0.2)
    schedule = Schedule(steps=250, learning_rate=4e-4, patch_px=128, seed=2)
    train_segmenter(CARD, [*sources, mouse], schedule, out, start=start, report=show)


def build(data: Path, out: Path) -> None:
    sources = labelled_sources(data)

    def train(steps: int, rate: float, start: Model) -> Callable[[Path], None]:
        schedule = Schedule(
            steps=steps, learning_rate=rate, patch_px=128, batch_size=16, seed=steps
        )
        return partial(train_segmenter, CARD, sources, schedule, start=start, report=show)

    first = stage(out / "stages/first", train(2500, 2e-3, load_model("glomeruli")))
    sources.append(
        Source([self_labelled(first, image) for image in unlabelled_images(data)], 35, 0)
    )
    second = stage(out / "stages/second", train(1500, 1.2e-3, first))
    finish(data, sources, second, out)
    for group in sorted(
        {item.row["group"] for item in read_set(data, MOUSE, "train", "validation")}
    ):
        stage(
            out / f"stages/without-{group}", partial(finish, data, sources, second, without=group)
        )


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
