"""A model is a folder: a card and safetensors weights. Nothing in it is ever run as code."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from napari_renal.models.card import Card
from napari_renal.models.documents import read_document, write_document
from napari_renal.models.stored import check_weights, digest_of

CARD = "card.json"
SEGMENTER = "weights.safetensors"
CLASSIFIER = "classifier.safetensors"
ADAPTER = "adapter.safetensors"
MAX_WEIGHT_BYTES = 1 << 30
_PROSE = {"title", "description", "training", "data", "figures", "limitations", "mask_values"}
_NOT_IN_RESULTS = {*_PROSE, "species"}


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card

    @classmethod
    def from_folder(cls, folder: Path) -> Model:
        model = cls(folder.resolve(), read_document(folder / CARD, Card, "a model"))
        check_weights(model.files, "model", MAX_WEIGHT_BYTES)
        return model

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def weight_files(self) -> list[Path]:
        names = [SEGMENTER, CLASSIFIER] if self.card.classifier else [SEGMENTER]
        return [self.folder / name for name in names]

    @property
    def files(self) -> list[Path]:
        return self.weight_files + [self.folder / ADAPTER] * self.card.adapted

    @cached_property
    def unadapted(self) -> Model:
        return Model(self.folder, self.card.changed(adapted=False)) if self.card.adapted else self

    @cached_property
    def digest(self) -> str:
        return digest_of(self.card, _NOT_IN_RESULTS, self.files)


def write_card(folder: Path, card: Card) -> None:
    write_document(folder / CARD, card)
