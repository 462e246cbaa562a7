"""Train `glomeruli`: a segmenter, then a classifier that also learns from its false alarms."""

import shutil
from functools import partial
from pathlib import Path

from napari_renal.models.model import CLASSIFIER, SEGMENTER, write_card
from napari_renal.models.networks import save_network
from recipes.glomeruli import classifier, crops, segmenter
from recipes.glomeruli.card import CARD
from recipes.running import arguments, cached


def build(data: Path, out: Path) -> None:
    stages = out / "stages"
    images = segmenter.training_images(data)
    first, steady = segmenter.trained(data, images, stages)

    # The last segmenter knows its training images too well to err on them as it will on others.
    cases = crops.outlined(data, images, "train")
    cases += crops.proposed(first, [*images, *crops.unlabelled(data, CARD.mpp)])
    embeddings = cached(stages / "embeddings.npy", partial(crops.embeddings, cases))
    network = classifier.distilled(steady, cases, embeddings, stages)

    images = segmenter.validation_images(data)
    classifier.calibrate(
        network, crops.outlined(data, images, "validation") + crops.proposed(steady, images)
    )
    save_network(network, out / CLASSIFIER)
    shutil.copy(steady.folder / SEGMENTER, out)
    write_card(out, CARD)


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
