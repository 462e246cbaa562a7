"""An encoder is a folder: a card and safetensors weights. Nothing in it is run as code."""

from __future__ import annotations

import hashlib
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from napari_renal.errors import ModelError
from napari_renal.files import atomic_file, cache_folder, write_text
from napari_renal.models.card import TrainingSet
from napari_renal.models.documents import read_document
from napari_renal.phenotypes.stain import StainTarget

CARD, WEIGHTS = "encoder.json", "encoder.safetensors"
SHIPPED = "kidney"
SHIPPED_FOLDER = Path(__file__).parent / "shipped"
MAX_WEIGHT_BYTES = 4 << 30
_TIMM_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"  # timm reads a colon or slash as an address
_PROSE = {"name", "training", "data", "terms", "limitations"}
_Spread = Annotated[float, Field(gt=0)]


class EncoderCard(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    architecture: str = Field(pattern=_TIMM_NAME)
    stages: int | None = Field(default=None, ge=1, le=4)  # None is the whole network
    outputs: int | None = Field(default=None, ge=2, le=8192)  # None is the pooled features
    input_px: int = Field(ge=32, le=1024)  # what a tile is resized to
    pixel_mean: tuple[float, float, float]
    pixel_sd: tuple[_Spread, _Spread, _Spread]
    stain: StainTarget
    mirror_tissue: bool = False  # over the glass beside its edge, before the stain is normalised
    training: str = ""
    data: tuple[TrainingSet, ...] = ()
    terms: str = ""
    limitations: tuple[str, ...] = ()

    def write(self, folder: Path) -> None:
        write_text(folder / CARD, self.model_dump_json(indent=2) + "\n")


@dataclass(frozen=True)
class Encoder:
    folder: Path
    card: EncoderCard

    @classmethod
    def from_folder(cls, folder: Path) -> Encoder:
        card = read_document(folder / CARD, EncoderCard, "a tile encoder")
        if not (folder / WEIGHTS).is_file():
            raise ModelError(f"The encoder in {folder} lacks {WEIGHTS}. Copy the whole folder.")
        if (folder / WEIGHTS).stat().st_size > MAX_WEIGHT_BYTES:
            raise ModelError(f"{folder / WEIGHTS} is over the 4 GB limit. Use a smaller encoder.")
        return cls(folder, card)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all that decides the embeddings: weights and settings, but not prose."""
        settings = self.card.model_dump_json(exclude=_PROSE, exclude_defaults=True)
        with (self.folder / WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(settings.encode())).hexdigest()

    def copy_to(self, folder: Path) -> None:
        with atomic_file(folder / WEIGHTS) as scratch:
            shutil.copyfile(self.folder / WEIGHTS, scratch)
        self.card.write(folder)


def find_encoder(source: str | Path | Encoder) -> Encoder | None:
    """The shipped encoder or a folder's; None for what can only be a timm name."""
    if isinstance(source, Encoder):
        return source
    if source == SHIPPED:
        return Encoder.from_folder(SHIPPED_FOLDER)
    if Path(source).is_dir():
        return Encoder.from_folder(Path(source))
    if not re.fullmatch(_TIMM_NAME, str(source)):
        raise unknown_encoder(str(source))
    return None


def load_encoder(source: str | Path | Encoder = SHIPPED) -> Encoder:
    """The shipped encoder, a folder, or a timm network by name, which is downloaded once."""
    if (encoder := find_encoder(source)) is not None:
        return encoder
    folder = cache_folder() / "encoders" / str(source)
    if not (folder / CARD).exists():
        from napari_renal.phenotypes.network import from_timm, save_network

        save_network(*from_timm(str(source)), folder)
    return Encoder.from_folder(folder)


def unknown_encoder(name: str) -> ModelError:
    return ModelError(
        f"There is no encoder {name!r}. Give '{SHIPPED}', an encoder's folder, or the name of a "
        "timm network such as resnet50.a1_in1k."
    )
