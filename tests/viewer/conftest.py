import os
import shutil

import pytest

os.environ["NAPARI_CONFIG"] = ""  # neither read nor write the settings of whoever runs the tests

from napari_renal.samples import SyntheticKidney
from napari_renal.slides import open_slide
from napari_renal.study import Study
from tests.viewer.driver import Driver, store_as_predictions


@pytest.fixture(scope="session")
def kidney():
    return SyntheticKidney(1100, 800, seed=3, mpp=1, fill=True, glomeruli=5, arteries=1)


@pytest.fixture(scope="session")
def kidney_path(kidney, tmp_path_factory):
    return kidney.write(tmp_path_factory.mktemp("slides") / "kidney.tif")


@pytest.fixture(scope="session")
def _predicted_study(kidney, kidney_path, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("predicted"), create=True)
    with open_slide(kidney_path) as slide, study.add(slide) as store:
        store_as_predictions(store, kidney.objects)
    return study


@pytest.fixture
def predicted_study(_predicted_study, tmp_path):
    """A fresh study of the synthetic kidney, whose true outlines are stored as predictions."""
    return Study(shutil.copytree(_predicted_study.folder, tmp_path / "study"))


@pytest.fixture(scope="session")
def _window(qapp):
    driver = Driver.launch()
    yield driver
    driver.close()


@pytest.fixture
def window(_window, tmp_path):
    """The shared real window, on an empty study."""
    _window.reset(Study(tmp_path / "empty", create=True))
    yield _window
    _window.settle()


@pytest.fixture
def ui(_window, predicted_study, kidney):
    """The shared real window, on `predicted_study`."""
    _window.kidney = kidney
    _window.reset(predicted_study)
    yield _window
    _window.settle()
