import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from napari_renal import phenotypes
from napari_renal.phenotypes.embedding import Embedder
from napari_renal.study import Study
from tests.phenotypes.textures import BLUR, add_mosaic, mixture, true_kinds

PATIENTS = 32


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A synthetic cohort taken through both rounds. Every second patient has many fibres."""
    folder, rng = tmp_path_factory.mktemp("PATH-MARKER"), np.random.default_rng(0)
    study = Study(folder / "study", create=True)
    fibres = rng.integers(1, 6, PATIENTS) + 10 * (np.arange(PATIENTS) % 2)
    kinds = {f"NAME-MARKER-{i:02}": mixture(count, rng) for i, count in enumerate(fibres)}
    for index, (name, layout) in enumerate(kinds.items()):
        add_mosaic(study, folder, name, layout, patient=f"{index + 1:03}", seed=index)
    phenotypes.first_round(study, folder / "first", magnification=5)
    first = phenotypes.Atlas(folder / "first")
    slides = list(Embedder(study, first.encoder, 5).each())
    truth = np.concatenate([true_kinds(kinds[tiles.name], tiles.places) for tiles in slides])
    labels = np.concatenate([first.label(tiles) for tiles in slides])
    blurred = pd.Series(truth == BLUR).groupby(labels).mean()
    first.strike_out(blurred.index[blurred > 0.5])
    built = phenotypes.build_atlas(study, first, folder / "atlas")
    clinical = pd.DataFrame(
        {
            "patient": np.arange(PATIENTS) + 1,  # as a spreadsheet leaves them, without the zeros
            "fibrosis": 4 * fibres,
            "age": rng.integers(30, 80, PATIENTS),
            "sex": rng.choice(["F", "M"], PATIENTS),
            "years": rng.exponential(np.exp(2 - 0.25 * fibres)).round(3),
            "failed": (np.arange(PATIENTS) % 5 > 0).astype(int),
        }
    )
    clinical.to_csv(folder / "clinical.csv", index=False)
    labelled = phenotypes.label_study(study, folder / "atlas")
    return SimpleNamespace(
        folder=folder,
        study=study,
        first=first,
        built=built,
        atlas=labelled.atlas,
        labelled=labelled,
        truth=truth,
        clinical=clinical,
    )


@pytest.fixture
def atlas_copy(cohort, tmp_path):
    return shutil.copytree(cohort.atlas.folder, tmp_path / "copy")


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "study", create=True)
