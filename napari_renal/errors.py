"""Errors that a user can put right. Each message names the cause and the remedy."""

import importlib
from types import ModuleType


class RenalError(Exception):
    """Base of every error that is shown as a message rather than a traceback."""


class SlideError(RenalError):
    """A slide cannot be opened or read."""


class UnreadableRegionError(SlideError):
    """Part of a slide is corrupt; the rest can still be read."""


class UncalibratedError(RenalError):
    """The work needs a pixel size and the slide has none."""

    @classmethod
    def for_slide(cls, name: str) -> "UncalibratedError":
        return cls(
            f"{name} does not state a usable pixel size. Enter it in µm per pixel "
            "(--mpp on the command line); 40× scans are near 0.25 and 20× scans near 0.5."
        )


class StudyError(RenalError):
    """A study cannot be opened or changed."""


class StaleEditError(StudyError):
    """An edit refers to objects that were changed elsewhere in the meantime."""


class SlideBusyError(StudyError):
    """Models are already running on the slide, in another process or window."""


class ModelError(RenalError):
    """A model is missing, malformed or unsuited to the image."""


class DataError(RenalError):
    """An annotation file, table or training set cannot be used."""


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RenalError(
            f"This needs the '{extra}' extra ({error}). {install_advice(extra)}"
        ) from error


def install_advice(extra: str) -> str:
    """Both lines work without a package index that has napari-renal."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    advice = f'In the napari-renal folder, run: pip install ".[{extra}]"'
    names = " ".join(
        f'"{str(requirement).partition(";")[0]}"'
        for requirement in map(Requirement, requires("napari-renal") or ())
        if requirement.marker and requirement.marker.evaluate({"extra": extra})
    )
    return f"{advice}\nWithout that folder, run: pip install {names}" if names else advice
