"""Run the `structures` network through LazySlide's slide pipeline, from the slide to polygons.

benchmarks/analyze.py times it. It needs an environment with lazyslide beside napari-renal.
"""

import argparse
from pathlib import Path

import lazyslide
import torch
from lazyslide_models.base import SegmentationOutput
from wsidata import open_wsi

from napari_renal.models import load_model
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import load_network


class Structures:
    def __init__(self) -> None:
        model = load_model("structures")
        self.card, self.network = model.card, load_network(model, SEGMENTER)

    def get_transform(self) -> None:
        return None  # the network takes the tile's bytes as they are

    def to(self, device: str) -> None:
        self.network.to(device)

    def segment(self, images: torch.Tensor) -> SegmentationOutput:
        return SegmentationOutput(probability_map=self.network(images).softmax(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("out", type=Path, help="a Parquet file for the polygons")
    args = parser.parse_args()
    model, slide = Structures(), open_wsi(args.slide, store=None)
    card = model.card
    lazyslide.pp.find_tissues(slide)
    overlap = 2 * card.margin_px / card.tile_px
    lazyslide.pp.tile_tissues(
        slide, card.tile_px, mpp=card.mpp, overlap=overlap, edge=True, background_filter=False
    )
    lazyslide.seg.semantic(slide, model, class_names=list(card.channels), key_added="structures")
    polygons = slide["structures"]
    polygons.attrs = {}  # they hold a transform, which Parquet cannot store
    polygons.to_parquet(args.out)
    print(f"LazySlide: {len(slide['tiles'])} tiles, {len(polygons)} polygons")


if __name__ == "__main__":
    main()
