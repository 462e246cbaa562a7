"""Time opening a slide and reading model-sized tiles from it, beside plain OpenSlide."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import dask.array  # noqa: F401  (napari has imported it before any slide is opened)
import numpy as np
import openslide

from napari_renal.slides import Region, open_slide

TILE_PX = 448


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def read_with_openslide(slide: openslide.OpenSlide, region: Region, size: tuple[int, int]) -> None:
    level = slide.get_best_level_for_downsample(1.01 * region.width / size[0])
    side = round(region.width / slide.level_downsamples[level])
    rgba = slide.read_region((int(region.x), int(region.y)), level, (side, side))
    cv2.resize(np.asarray(rgba.convert("RGB")), size, interpolation=cv2.INTER_AREA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path, help="a calibrated slide that OpenSlide also reads")
    parser.add_argument("--size", type=int, default=8, help="tiles along each side of the block")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)

    def first_picture() -> None:
        with open_slide(arguments.slide) as slide:
            slide.pyramid()[-1].compute()

    print(f"open and show the overview: {cpu_ms(first_picture):.0f} ms of CPU")
    for mpp in (0.5, 1, 2.5, 8):
        with open_slide(arguments.slide) as slide, openslide.OpenSlide(arguments.slide) as plain:
            if slide.pixel_size is None:
                parser.error("the slide has no pixel size")
            side = TILE_PX * mpp / slide.pixel_size.mean_um
            steps = [0.75 * side * index for index in range(arguments.size)]
            regions = [Region(x, y, side, side) for y in steps for x in steps]
            regions = [region for region in regions if region.intersection(slide.region)]
            _ = slide.modality  # judged once for a slide, from its overview
            ours, theirs = (
                sum(cpu_ms(partial(read, region, (TILE_PX, TILE_PX))) for region in regions)
                / len(regions)
                for read in (slide.read, partial(read_with_openslide, plain))
            )
        print(f"{mpp} µm/px: {ours:.1f} ms of CPU a tile; OpenSlide and a resize, {theirs:.1f} ms")


if __name__ == "__main__":
    main()
