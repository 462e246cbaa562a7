"""Pixel sizes: which figures in a file can be believed, and which a user may enter."""

from __future__ import annotations

import math
import re

from napari_renal.errors import SlideError
from napari_renal.slides.geometry import PixelSize

SMALLEST_UM = 0.001
LARGEST_UM = 50.0
# Desktop software writes these whatever the optics. Coarser ones, like 72 dpi, are out of range.
_PRINT_DPI = (600, 720, 1000, 1200, 1440, 2400)
_UM_PER_UNIT = {
    name: um
    for um, names in {
        1e-4: "å angstrom",
        1e-3: "nm nanometer nanometre",
        1.0: "µm μm um \\u00b5m micron microns micrometer micrometre",
        1e3: "mm millimeter millimetre",
        1e4: "cm centimeter centimetre",
        25400.0: "in inch",
        1e6: "m meter metre",
    }.items()
    for name in names.split()
}


def recorded_pixel_size(
    x: float | str | None,
    y: float | str | None,
    unit: str | None,
    source: str,
    *,
    y_unit: str | None = None,
) -> PixelSize | None:
    """A file's pixel size, or None where it is absent, has no unit of length or is absurd."""
    x_um = _length_um(x, unit)
    y_um = _length_um(y, y_unit or unit) if y else x_um
    if not (_in_range(x_um) and _in_range(y_um)):
        return None
    if any(math.isclose(25400 / x_um, dpi, rel_tol=1e-4) for dpi in _PRINT_DPI):
        return None
    return PixelSize(x_um, y_um, source)


def aperio_pixel_size(description: str) -> PixelSize | None:
    """The MPP field of an Aperio header, which some locales write with a decimal comma."""
    field = re.search(r"\|\s*MPP\s*=([^|]*)", description)
    return recorded_pixel_size(field[1], None, "µm", "Aperio header") if field else None


def entered_pixel_size(mpp: float) -> PixelSize:
    """A pixel size typed by a user, refused unless a microscope could have it."""
    if not _in_range(mpp):
        raise SlideError(
            f"{mpp} is not a usable pixel size. Give it in µm per pixel, between {SMALLEST_UM} "
            f"and {LARGEST_UM:g}; a 40× scan is about 0.25 and a 20× scan about 0.5."
        )
    return PixelSize(float(mpp), float(mpp), "entered by the user")


def _in_range(size_um: float) -> bool:
    return SMALLEST_UM <= size_um <= LARGEST_UM


def _length_um(length: float | str | None, unit: str | None) -> float:
    try:
        return float(str(length).replace(",", ".")) * _UM_PER_UNIT[str(unit).strip().lower()]
    except (ValueError, KeyError):
        return math.nan
