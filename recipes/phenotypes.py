"""Train the tile encoder `kidney` by Barlow Twins, on the images of the training groups."""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from napari_renal.phenotypes.encoder import SHIPPED, WEIGHTS, Encoder
from napari_renal.phenotypes.training import train_encoder
from napari_renal.slides import open_slide
from napari_renal.study import Study
from recipes.credits import credits
from recipes.public import read_set, stitched
from recipes.running import arguments

STITCHED = ("glomeruli/cgmh", "glomeruli/hubmap-frozen")
SEPARATE = ("glomeruli/he2024", "glomeruli/hubmap2021", "structures/hubmap-microvessels")
EPOCHS = 5
PROSE = {
    "name": SHIPPED,
    "data": credits(*(Path(name).name for name in (*STITCHED, *SEPARATE))),
    "terms": "For non-commercial research, since most of its images state no licence. The sets "
    "gave their images only. It began as timm's resnet18.a1_in1k (Apache-2.0; ImageNet).",
    "limitations": (
        "It was trained briefly, on a few thousand H&E and PAS tiles of human kidney.",
        "It sees each tile reduced to 128 px. It has seen few tiles at 20×.",
        "Clusters can still follow the stain, the scanner or the slide.",
    ),
}


def _images(data: Path, name: str, scratch: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    if name in STITCHED:
        for item in stitched(list(read_set(data, name, "train", "validation"))):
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


def train(study: Study, work: Path, out: Path) -> None:
    outputs = train_encoder(
        study,
        work,
        start="resnet18.a1_in1k",
        stages=3,
        input_px=128,
        freeze=1 / 3,  # the stem and the first stage
        epochs=EPOCHS,
        max_tiles=40_000,
        learning_rate=1e-3,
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
