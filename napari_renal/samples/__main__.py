"""Regenerate the small samples: python -m napari_renal.samples sample_data"""

import argparse
from pathlib import Path

from PIL import Image

from napari_renal.files import atomic_file
from napari_renal.samples import SyntheticKidney, synthetic_nephrin


def write_small_samples(folder: Path) -> None:
    kidney = SyntheticKidney(
        700, 500, seed=3, fill=True, glomeruli=3, sclerosed=1 / 3, arteries=1, veins=1
    )
    kidney.write(folder / "synthetic-cortex.tif")
    for name, effacement in (("healthy", 0.0), ("effaced", 0.7)):
        nephrin = synthetic_nephrin(512, seed=2, effacement=effacement, photons=14, coverage=0.8)
        nephrin.write(folder / f"synthetic-nephrin-{name}.tif")
        with atomic_file(folder / f"synthetic-nephrin-{name}-mask.png") as scratch:
            Image.fromarray(nephrin.mask).save(scratch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the small synthetic samples.")
    parser.add_argument("folder", type=Path)
    write_small_samples(parser.parse_args().folder)
