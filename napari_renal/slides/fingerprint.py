"""Recognising a slide by its content, without reading gigabytes."""

from __future__ import annotations

import hashlib
from pathlib import Path

_BLOCKS = 128
_BLOCK_BYTES = 2**16
_WHOLE_FILE_BYTES = 2**25


def file_digest(path: Path) -> bytes:
    """Hash a small file whole; of a large one, the size and blocks from first byte to last."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= _WHOLE_FILE_BYTES:
            return hashlib.file_digest(file, "sha256").digest()
        digest = hashlib.sha256(str(size).encode())
        for block in range(_BLOCKS):
            file.seek(block * (size - _BLOCK_BYTES) // (_BLOCKS - 1))
            digest.update(file.read(_BLOCK_BYTES))
        return digest.digest()
