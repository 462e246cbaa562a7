"""What every recipe's command line shares."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_renal.files import atomic_file
from napari_renal.models.model import CARD, Model
from napari_renal.progress import Progress


def arguments(description: str | None, *, base: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, required=True, help="the model's folder")
    if base:
        parser.add_argument("--base", type=Path, help="the model to start from")
    return parser.parse_args()


def stage(folder: Path, train: Callable[[Path], None]) -> Model:
    """Train into `folder` unless that is done, so that an interrupted recipe goes on."""
    if not (folder / CARD).exists():
        train(folder)
    return Model.from_folder(folder)


def cached(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        values = compute()
        with atomic_file(path) as scratch, scratch.open("wb") as file:
            np.save(file, values)
    return np.load(path)


def show(step: Progress) -> None:
    print(f"{step.stage} step {step.done} of {step.total}: loss {step.loss:.3f}", flush=True)
