"""Choosing where a network runs."""

import platform
import shutil

from napari_renal.errors import ModelError

DEVICES = ("auto", "cpu", "cuda", "mps")


def check_device(wanted: str) -> None:
    if wanted not in DEVICES:
        raise ModelError(f"There is no device {wanted!r}. Choose one of {', '.join(DEVICES)}.")


def choose_device(wanted: str = "auto") -> str:
    check_device(wanted)
    apple_silicon = platform.system() == "Darwin" and platform.machine() == "arm64"
    # Asking torch takes seconds, so skip it on machines that plainly have no GPU.
    if wanted == "cpu" or (wanted == "auto" and not (apple_silicon or shutil.which("nvidia-smi"))):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        return next((name for name, found in present.items() if found), "cpu")
    if not present[wanted]:
        raise ModelError(f"PyTorch finds no {wanted} device on this machine. Use the cpu device.")
    return wanted
