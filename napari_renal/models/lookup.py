"""Finding a model by name, folder or Hugging Face repository."""

from pathlib import Path
from typing import Any, Protocol

from napari_renal.errors import ModelError
from napari_renal.models.model import ADAPTER, CARD, CLASSIFIER, SEGMENTER, Model

SHIPPED = ("tissue", "glomeruli", "cortex", "structures", "nuclei", "foot-processes")
SHIPPED_FOLDER = Path(__file__).parent / "shipped"
ADOPTED = "models"  # the study setting that maps a name to a folder within the study
_HUB_PREFIX = "hf:"


class ModelOwner(Protocol):
    """A study, which may have adopted models of its own."""

    folder: Path

    def setting(self, key: str, default: Any = None) -> Any: ...


def available_models(study: ModelOwner | None = None) -> list[Model]:
    return [Model.from_folder(folder) for folder in _folders(study).values()]


def load_model(source: str | Path, study: ModelOwner | None = None) -> Model:
    """Load a model by name, from a folder, or from "hf:owner/repository" (which downloads it).

    A name means the version that the study has adopted, or else the shipped one.
    """
    folders = _folders(study)
    if isinstance(source, str):
        named = {name.casefold(): folder for name, folder in folders.items()}
        if folder := named.get(source.casefold()):
            return Model.from_folder(folder)
        if source.startswith(_HUB_PREFIX):
            return Model.from_folder(_download(source.removeprefix(_HUB_PREFIX)))
    if Path(source).is_dir():
        return Model.from_folder(Path(source))
    raise ModelError(
        f"There is no model {str(source)!r}. Give one of {', '.join(folders)}, a model's folder, "
        f"or {_HUB_PREFIX}owner/repository."
    )


def suited_to(species: str, model: Model, study: ModelOwner | None) -> Model:
    """What a study learnt on one species can be worse on the other, which keeps the original."""
    is_own = study is not None and model.folder.is_relative_to(study.folder.resolve())
    if is_own and model.card.species not in (None, species) and model.name in SHIPPED:
        return load_model(model.name)
    return model


def _folders(study: ModelOwner | None) -> dict[str, Path]:
    folders = {n: SHIPPED_FOLDER / n for n in SHIPPED if (SHIPPED_FOLDER / n / CARD).exists()}
    if study is not None:
        folders |= {name: study.folder / path for name, path in study.setting(ADOPTED, {}).items()}
    return folders


def _download(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        files = [CARD, SEGMENTER, CLASSIFIER, ADAPTER]
        return Path(snapshot_download(repository, allow_patterns=files))
    except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
        raise ModelError(
            f"Cannot download {repository!r} from Hugging Face ({type(error).__name__}). "
            "Check the name and the connection, or give the model's folder."
        ) from error
