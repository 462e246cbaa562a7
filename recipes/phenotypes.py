"""Train the tile encoder `kidney` by Barlow Twins, on the images of the training groups.

It starts from the encoder of the shipped `structures` model, which already tells glomeruli from
tubules. Begun from ImageNet's, training as short as this leaves glomeruli without a cluster.
"""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from napari_renal.models.lookup import load_model
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import load_network
from napari_renal.phenotypes.encoder import SHIPPED, WEIGHTS, Encoder, EncoderCard
from napari_renal.phenotypes.network import TileNetwork, save_network
from napari_renal.phenotypes.stain import KIDNEY_STAIN
from napari_renal.phenotypes.training import train_encoder
from napari_renal.slides import open_slide
from napari_renal.study import Study
from recipes.credits import credits
from recipes.public import read_set, stitched
from recipes.running import arguments

STITCHED = ("glomeruli/cgmh", "glomeruli/hubmap-frozen")
SEPARATE = ("glomeruli/he2024", "glomeruli/hubmap2021", "structures/hubmap-microvessels")
ANCESTORS = ("glomeruli", "structures")
EPOCHS = 4
PROSE = {
    "name": SHIPPED,
    "terms": "For non-commercial research, since most of its images state no licence. The "
    "segmenters that it comes from began as timm's resnet18.a1_in1k (Apache-2.0; ImageNet).",
    "limitations": (
        "It was trained briefly, on a few thousand H&E and PAS tiles of human kidney.",
        "It began as a segmenter, so it attends to what that was taught to outline.",
        "It sees each tile reduced to 128 px. It has seen few tiles at 20×.",
        "Clusters can still follow the stain, the scanner or the slide.",
    ),
}


def _images(data: Path, name: str, scratch: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    if name in STITCHED:
        for item in stitched(list(read_set(data, name, "train"))):
            path = scratch / f"{item.row['group']}.tif"
            tifffile.imwrite(path, np.asarray(item.image), tile=(256, 256), photometric="rgb")
            yield path, item.row
    else:
        with (data / name / "index.csv").open() as index:
            rows = [row for row in csv.DictReader(index) if row["split"] == "train"]
        yield from ((data / name / row["image"], row) for row in rows)


def training_study(data: Path, scratch: Path) -> Study:
    """A study of the training images, with their groups as patients."""
    study = Study(scratch / "study", create=True)
    for name in (*STITCHED, *SEPARATE):
        for path, row in _images(data, name, scratch):
            with open_slide(path, mpp=float(row["mpp"])) as slide, study.add(slide) as store:
                store.update_record(patient=f"{Path(name).name} {row['group']}")
    return study


def starting_point(folder: Path) -> Encoder:
    segmenter = load_model("structures")
    sets = [Path(name).name for name in (*STITCHED, *SEPARATE)]
    sets += [each.name for name in ANCESTORS for each in load_model(name).card.data]
    card = EncoderCard(
        name="start",
        architecture=segmenter.card.network.encoder.removeprefix("tu-"),
        stages=segmenter.card.network.depth - 1,  # its depth counts the stem
        input_px=128,
        pixel_mean=(128 / 255,) * 3,
        pixel_sd=(64 / 255,) * 3,
        stain=KIDNEY_STAIN,
        mirror_tissue=True,
        training=f"The encoder of the structures model {segmenter.digest[:12]}, which learned "
        "from outlines, some of them model-labelled.",
        data=credits(*dict.fromkeys(sets)),
    )
    network = TileNetwork(card)
    learned = load_network(segmenter, SEGMENTER).get_submodule("body.encoder.model")
    network.body.load_state_dict(learned.state_dict())
    save_network(network, card, folder)
    return Encoder.from_folder(folder)


def train(study: Study, work: Path, out: Path) -> None:
    outputs = train_encoder(
        study,
        work,
        start=starting_point(work / "start"),
        freeze=1 / 3,  # the stem and the first stage
        epochs=EPOCHS,
        max_tiles=40_000,
        learning_rate=5e-4,
        report=lambda progress: print(*progress, flush=True),
    )
    print(*outputs.summary, outputs.tables["losses"].dropna(subset="held_out_loss"), sep="\n")
    Encoder.from_folder(work).card.model_copy(update=PROSE).write(out)
    shutil.copyfile(work / WEIGHTS, out / WEIGHTS)


def build(data: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        train(training_study(data, Path(scratch)), Path(scratch, "encoder"), out)


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
