"""Importing timm or torchvision in a window that Mesa draws."""

import sys
from pathlib import Path


def keep_triton_out() -> None:
    """Call this once OpenGL is up, and before the import.

    They import Triton if it is there, and loading it after Mesa's LLVM crashes the process. Only
    torch.compile needs it, and torch does without when the import fails.
    """
    libraries = Path("/proc/self/maps")
    if "triton" not in sys.modules and libraries.exists() and b"/libLLVM" in libraries.read_bytes():
        sys.modules["triton"] = None  # type: ignore[assignment]
