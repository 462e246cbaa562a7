"""Time GeoJSON export and import on a synthetic field of nuclei."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely
import tifffile

from napari_renal.exchange.geojson import export_geojson
from napari_renal.exchange.importing import plan_import
from napari_renal.slides import open_slide
from napari_renal.study import SlideObject, Study


@contextmanager
def timed(step: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{step}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=100_000)
    count = parser.parse_args().objects
    centres = 12.345 + 20 * np.column_stack(np.divmod(np.arange(count), 400))
    discs = shapely.buffer(shapely.points(centres), 7, quad_segs=6)
    nuclei = [SlideObject(disc, "Nucleus") for disc in discs]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tifffile.imwrite(folder / "slide.tif", np.full((64, 64, 3), 240, np.uint8))
        first, second = (Study(folder / study, create=True) for study in "ab")
        with (
            open_slide(folder / "slide.tif", mpp=0.5) as slide,
            first.add(slide) as filled,
            second.add(slide) as empty,
        ):
            filled.journal.apply("Draw", after=nuclei)
            with timed(f"Export {count:,} objects"):
                path = export_geojson(first, filled, folder / "slide.geojson")
            print(f"File: {path.stat().st_size / 1e6:.1f} MB")
            with timed("Import them back, unchanged"):
                plan_import(first, filled, path).apply()
            with timed("Import them into an empty study"):
                plan_import(second, empty, path).apply()


if __name__ == "__main__":
    main()
