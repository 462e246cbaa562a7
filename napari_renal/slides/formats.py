"""Choosing the reader for a file, and explaining why one cannot be opened."""

from __future__ import annotations

import importlib
import logging
import os
from pathlib import Path

from napari_renal.errors import RenalError, SlideError
from napari_renal.slides.calibration import entered_pixel_size
from napari_renal.slides.slide import Slide
from napari_renal.slides.source import Source, check_size

_READER_BY_SUFFIX = {
    suffix: reader
    for reader, suffixes in {
        "tiff": ".svs .tif .tiff .btf .tf8 .qptiff .scn .bif",
        "openslide": ".ndpi .mrxs .dcm .vms .vmu .svslide",
        "pillow": ".png .jpg .jpeg .bmp",
        "ome_zarr": ".zarr",
        "czi": ".czi",
        "lif": ".lif",
        "nd2": ".nd2",
    }.items()
    for suffix in suffixes.split()
}
SLIDE_SUFFIXES = tuple(_READER_BY_SUFFIX)
_READER_BY_SIGNATURE = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "tiff",
    (b"\x89PNG", b"\xff\xd8\xff"): "pillow",
}

# tifffile logs each oddity of a file, with header text. What matters is raised as an error here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_slide(path: str | os.PathLike[str], *, mpp: float | None = None) -> Slide:
    """Open a slide for reading. `mpp`, in µm per pixel, overrides the file's own pixel size."""
    entered = None if mpp is None else entered_pixel_size(mpp)
    path = Path(path).expanduser()
    try:
        source = _open_source(path)
    except RenalError as error:
        raise SlideError(f"Cannot open {path}: {error}") from error
    slide = Slide(path.resolve(), source)
    slide.pixel_size = entered or slide.file_pixel_size
    return slide


def _open_source(path: Path) -> Source:
    try:
        reader = _reader_for(path)
        source = importlib.import_module(f"{__package__}.readers.{reader}").open_source(path)
    except RenalError:
        raise
    except FileNotFoundError as error:
        raise SlideError("there is no such file. Check its name, and the drive.") from error
    except PermissionError as error:
        raise SlideError("you may not read it. Check the file's permissions.") from error
    except ImportError as error:
        raise SlideError(f"its reader is missing ({error}). Reinstall napari-renal.") from error
    except Exception as error:  # Decoders raise every kind of error on a damaged file.
        raise SlideError(
            "it is truncated or damaged, or is not the kind of image that its name says. "
            "Copy or export it again."
        ) from error
    try:
        check_size(source.rasters[0].width, source.rasters[0].height)
    except SlideError:
        source.close()
        raise
    return source


def _reader_for(path: Path) -> str:
    by_suffix = _READER_BY_SUFFIX.get(path.suffix.lower())
    if path.is_dir():
        if by_suffix == "ome_zarr" or any((path / n).is_file() for n in ("zarr.json", ".zattrs")):
            return "ome_zarr"
        raise SlideError("it is a folder, and not an OME-Zarr one. Choose a slide file in it.")
    if path.exists() and not path.is_file():
        raise SlideError("it is not a regular file. Choose a slide file.")
    with path.open("rb") as file:
        head = file.read(132)
    if not head:
        raise SlideError("the file is empty. Copy or export it again.")
    if by_suffix == "openslide" or head[128:] == b"DICM":  # an .mrxs file is itself a JPEG
        return "openslide"
    for signatures, reader in _READER_BY_SIGNATURE.items():
        if head.startswith(signatures):
            return reader
    if by_suffix in ("czi", "lif", "nd2") or (by_suffix == "pillow" and head.startswith(b"BM")):
        return by_suffix
    raise SlideError(
        f"it is not an image in a known format. Choose one of: {' '.join(SLIDE_SUFFIXES)}"
    )
