import pytest

from napari_renal.study import Study
from tests.learn import discs


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    return discs.train_start(tmp_path_factory.getbasetemp() / "discs")


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "study", create=True)
