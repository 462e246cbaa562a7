"""Which libraries that read files are usable on this machine, and why the others are not."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from importlib import metadata

from napari_renal.errors import install_advice

# Module, distribution, formats, and the extra that brings it.
_BACKENDS = (
    ("tifffile", "tifffile", "SVS, TIFF, OME-TIFF, ImageJ", None),
    ("imagecodecs", "imagecodecs", "compressed TIFF and CZI", None),
    ("openslide", "openslide-python", "NDPI, MRXS, SCN, BIF, Philips, DICOM", None),
    ("PIL.Image", "pillow", "PNG, JPEG, BMP", None),
    ("zarr", "zarr", "OME-Zarr", None),
    ("czifile", "czifile", "CZI", "microscopy"),
    ("liffile", "liffile", "LIF", "microscopy"),
    ("nd2", "nd2", "ND2", "microscopy"),
)


@dataclass(frozen=True)
class Backend:
    name: str
    formats: str
    version: str | None
    problem: str | None  # with its remedy


def check_backends() -> list[Backend]:
    """Import each library: one that is installed may still fail to load its native code."""
    backends = []
    for module_name, name, formats, extra in _BACKENDS:
        try:
            module = importlib.import_module(module_name)
            version = metadata.version(name)
        except (ImportError, OSError) as error:
            remedy = (
                install_advice(extra) if extra else f"Run: pip install --force-reinstall {name}"
            )
            backends.append(Backend(name, formats, None, f"{error}. {remedy}"))
        else:
            if native := getattr(module, "__library_version__", None):
                version += f" (library {native})"
            backends.append(Backend(name, formats, version, None))
    return backends
