"""Real, openly licensed kidney images. Nothing is downloaded until `fetch_sample` is called."""

import json
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_renal.errors import RenalError
from napari_renal.files import atomic_file, cache_folder


@dataclass(frozen=True, slots=True)
class PublicSample:
    name: str
    title: str
    url: str
    sha256: str
    size_bytes: int
    species: str | None
    mpp: float
    mpp_source: str
    credit: str
    licence: str


CATALOGUE = {
    entry["name"]: PublicSample(**entry)
    for entry in json.loads(files("napari_renal.samples").joinpath("catalogue.json").read_bytes())
}


def fetch_sample(sample: str | PublicSample) -> Path:
    """Download a sample once, check its hash, and return it as a calibrated, lossless TIFF."""
    if isinstance(sample, str):
        if sample not in CATALOGUE:
            raise RenalError(f"There is no sample '{sample}'. Choose from {', '.join(CATALOGUE)}.")
        sample = CATALOGUE[sample]
    path = cache_folder() / "samples" / sample.sha256[:12] / f"{sample.name}.tif"
    if not path.is_file():
        with atomic_file(path) as scratch:
            tifffile.imwrite(
                scratch,
                _download(sample),
                resolution=(1e4 / sample.mpp,) * 2,
                resolutionunit="CENTIMETER",
                compression="zlib",
                description=json.dumps({"credit": sample.credit, "licence": sample.licence}),
                metadata=None,
            )
    return path


def _download(sample: PublicSample) -> np.ndarray:
    import pooch

    with tempfile.TemporaryDirectory() as folder:
        try:
            original = pooch.retrieve(sample.url, f"sha256:{sample.sha256}", "original", folder)
        except OSError as error:
            raise RenalError(
                f"Cannot download '{sample.title}' from {sample.url}: {error}. "
                "Check the network connection, or use a synthetic sample, which needs none."
            ) from error
        except ValueError as error:
            raise RenalError(
                f"The download of '{sample.title}' does not match its pinned hash and was "
                "discarded. A proxy may have replaced it: try again on another network."
            ) from error
        with Image.open(original) as image:
            return np.asarray(image if image.mode == "L" else image.convert("RGB"))
