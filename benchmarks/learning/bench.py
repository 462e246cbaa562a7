"""Labelled images as an analysed study, and results that are worked out once."""

import hashlib
import json
import shutil
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_renal.files import write_text
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.evaluate.evaluation import Prediction
from napari_renal.models import Model
from napari_renal.segment import RunOptions, run_models
from napari_renal.segment.planning import with_prerequisites
from napari_renal.study import Study


class Bench:
    """The study is analysed once. Each trial works on a copy, which keeps the prerequisites."""

    def __init__(
        self, folder: Path, images: Sequence[LabelledImage], model: Model | None, species: str
    ) -> None:
        self.folder, self.species = folder, species
        self.study = Study(folder / "analysed", create=True)
        self.study.set_setting("species", species)
        self.truth: dict[str, LabelledImage] = {}
        for image in images:
            with image.open() as slide, self.study.add(slide) as store:
                self.truth[store.name] = image
        for name in self.truth if model else ():
            assert model is not None
            self.run(self.study, model, name)

    @classmethod
    def shared(
        cls, home: Path, images: Sequence[LabelledImage], model: Model, species: str
    ) -> Self:
        """In a folder that is named after the images."""
        names = "".join(sorted(image.name for image in images))
        return cls(home / hashlib.sha256(names.encode()).hexdigest()[:8], images, model, species)

    def copy(self, name: str) -> Study:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return Study(shutil.copytree(self.study.folder, self.folder / name))

    def run(self, study: Study, model: Model, name: str) -> None:
        with study.store(name) as store, study.open_slide(store) as slide:
            options = RunOptions(self.species, threads=1)
            deque(run_models(slide, store, [model], options=options), maxlen=0)

    def predictions(self, model: Model, names: Sequence[str] | None = None) -> list[Prediction]:
        study, found = self.copy("predicting"), []
        for name in names or self.truth:
            self.run(study, model, name)
            with study.store(name) as store:
                objects = store.objects(classes=model.card.classes)
                found.append(
                    Prediction(self.truth[name], objects, store.require_pixel_size().area_um2)
                )
        return found


def digest_with_prerequisites(model: Model) -> str:
    digests = "".join(needed.digest for needed in with_prerequisites([model], None))
    return hashlib.sha256(digests.encode()).hexdigest()[:12]


def once(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        write_text(path, json.dumps(compute()))
    return json.loads(path.read_bytes())


def spread(values: Sequence[float], form: str = ".2f") -> str:
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"
