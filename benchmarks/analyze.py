"""Time `analyze` on a slide beside the baseline, and a 1 mm² view with the models loaded.

The baseline is the forward passes alone of the IgAN study's network (DeepLabV3+ with
EfficientNet-B3, plain PyTorch) over the 512 px tiles, at 1 µm/px and 50 % overlap, that touch
tissue. Run it on an idle Linux or macOS machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely

from napari_renal.models import load_model
from napari_renal.segment import default_models, run_models
from napari_renal.segment.predictors import compile_models
from napari_renal.slides import open_slide
from napari_renal.study import Study

TILE_UM = 512
TURNS = 3


def time_analyze(slide: Path, study: Path, *options: str) -> tuple[float, float]:
    program = sys.executable, "-m", "napari_renal"
    return time_command(*program, "analyze", slide, "--study", study, *options)


def time_command(*command: str | Path) -> tuple[float, float]:
    """Seconds from process start to its end, and peak memory in MB."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def time_checkout(checkout: Path, slide: Path, study: Path) -> tuple[float, float]:
    """`analyze` as another commit has it."""
    own = f"PYTHONPATH={checkout.resolve()}"  # so that its child processes use its code too
    program = "env", own, sys.executable, "-P", "-m", "napari_renal", "analyze"
    return time_command(*program, slide, "--study", study)


def compare_with(checkout: Path, slide: Path, folder: Path) -> None:
    """By turns, since a machine's speed drifts. The checkout's first run converts its models."""
    time_checkout(checkout, slide, folder / "first")
    turns = [
        (
            time_checkout(checkout, slide, folder / f"old-{turn}"),
            time_analyze(slide, folder / f"new-{turn}"),
        )
        for turn in range(TURNS)
    ]
    old, new = np.median(turns, axis=0)
    print(f"by turns, before and now: {np.round(turns, 1)[..., 0].tolist()} s")
    print(f"before: {old[0]:.1f} s, {old[1]:.0f} MB; now: {new[0]:.1f} s, {new[1]:.0f} MB", end="")
    print(f" (× {old[0] / new[0]:.2f})", flush=True)


def time_first_glomerulus(slide_path: Path) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_slide(slide_path) as slide,
        Study(folder, create=True).add(slide) as store,
        closing(run_models(slide, store, default_models(slide))) as steps,
    ):
        started = time.perf_counter()
        next(step for step in steps if step.changed and store.objects(classes=["Glomerulus"]))
        return time.perf_counter() - started


def time_views(slide_path: Path, centres: list[shapely.Point]) -> list[float]:
    models, seconds = [load_model("glomeruli"), load_model("structures")], []
    with (
        tempfile.TemporaryDirectory() as folder,
        open_slide(slide_path) as slide,
        Study(folder, create=True).add(slide) as store,
    ):
        for centre in centres:
            view = centre.buffer(500 / slide.pixel_size.mean_um).envelope
            started = time.perf_counter()
            for _ in run_models(slide, store, models, region=view):
                pass
            seconds.append(time.perf_counter() - started)
    return seconds[1:]  # the first view loads the models and finds the tissue


def baseline_tiles(tissue: shapely.Geometry, mpp: float) -> int:
    side = TILE_UM / mpp
    x, y = np.meshgrid(*(np.arange(0, end, side / 2) for end in tissue.bounds[2:]))
    shapely.prepare(tissue)
    return int(shapely.intersects(tissue, shapely.box(x, y, x + side, y + side)).sum())


def time_baseline(tiles: int) -> float:
    import segmentation_models_pytorch as smp
    import torch

    network = smp.DeepLabV3Plus("efficientnet-b3", encoder_weights=None, classes=6).eval()
    tile = torch.rand(1, 3, 512, 512)
    with torch.inference_mode():
        network(tile)
        started = time.perf_counter()
        for _ in range(tiles):
            network(tile)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--tiles", type=int, help="baseline tiles; by default, those on tissue")
    parser.add_argument("--larger", type=Path, help="a larger slide, to see how the cost grows")
    parser.add_argument("--peer", type=Path, help="a Python with lazyslide, to time peer.py")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier commit, to time too")
    args = parser.parse_args()
    with open_slide(args.slide) as slide:
        compile_models(default_models(slide))  # once per installation
    with tempfile.TemporaryDirectory() as folder:
        runs = [time_analyze(args.slide, Path(folder, f"study-{turn}")) for turn in range(TURNS)]
        seconds, memory = np.median(runs, axis=0)
        for store in Study(Path(folder, "study-0")).stores():
            tissue = shapely.union_all([o.geometry for o in store.objects(classes=["Tissue"])])
            glomeruli = store.objects(classes=["Glomerulus"])
            mpp, count = store.require_pixel_size().mean_um, sum(store.counts().values())
        print(f"analyze: {seconds:.1f} s, {memory:.0f} MB, {count} objects", flush=True)
        print(f"first glomerulus: {time_first_glomerulus(args.slide):.1f} s", flush=True)
        if args.before:
            compare_with(args.before, args.slide, Path(folder))
        if args.larger:
            more, most = time_analyze(args.larger, Path(folder, "larger"))
            print(f"larger: {more:.0f} s (× {more / seconds:.1f})", end=", ")
            print(f"{most:.0f} MB (× {most / memory:.2f})", flush=True)
        if args.peer:
            ours = time_analyze(args.slide, Path(folder, "part"), "--models", "structures")
            script = Path(__file__).with_name("peer.py")
            theirs = time_command(args.peer, script, args.slide, Path(folder, "peer.parquet"))
            for name, (spent, used) in (("analyze --models structures", ours), ("peer", theirs)):
                print(f"{name}: {spent:.1f} s, {used:.0f} MB", flush=True)
    centres = sorted((item.geometry.centroid for item in glomeruli), key=lambda point: point.y)
    views = time_views(args.slide, centres[:: max(1, len(centres) // 10)])
    print(f"1 mm² view: median {statistics.median(views):.2f} s, slowest {max(views):.2f} s")
    tiles = baseline_tiles(tissue, mpp) if args.tiles is None else args.tiles
    if tiles:
        baseline = time_baseline(tiles)
        print(f"baseline: {baseline:.1f} s for {tiles} tiles, {baseline / seconds:.1f} × analyze")


if __name__ == "__main__":
    main()
