"""A model is a folder: a card and safetensors weights. Nothing in it is ever run as code."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from napari_renal.errors import ModelError
from napari_renal.files import write_text
from napari_renal.models.card import Card
from napari_renal.models.documents import read_document

CARD = "card.json"
SEGMENTER = "weights.safetensors"
CLASSIFIER = "classifier.safetensors"
MAX_WEIGHT_BYTES = 1 << 30
_PROSE = {"title", "description", "training", "data", "figures", "limitations", "mask_values"}


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card

    @classmethod
    def from_folder(cls, folder: Path) -> Model:
        model = cls(folder.resolve(), read_document(folder / CARD, Card, "a model"))
        for path in model.weight_files:
            if not path.is_file():
                raise ModelError(f"The model in {folder} lacks {path.name}. Copy the whole folder.")
            if path.stat().st_size > MAX_WEIGHT_BYTES:
                raise ModelError(f"{path} is over the 1 GB limit for weights. Use a smaller model.")
        return model

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def weight_files(self) -> list[Path]:
        names = [SEGMENTER, CLASSIFIER] if self.card.classifier else [SEGMENTER]
        return [self.folder / name for name in names]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all that decides the predictions: weights and settings, but not prose."""
        settings = self.card.model_dump_json(exclude=_PROSE, exclude_defaults=True)
        digest = hashlib.sha256(settings.encode())
        for path in self.weight_files:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def write_card(folder: Path, card: Card) -> None:
    write_text(folder / CARD, card.model_dump_json(indent=2) + "\n")
