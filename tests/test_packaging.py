"""A wheel holds the package's data as well as its code."""

import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_data_file_is_declared():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    patterns = [*config["options.package_data"]["*"].split(), "*.py"]
    source = ROOT / "napari_renal"
    packages = [marker.parent for marker in source.rglob("__init__.py")]
    declared = {file for package in packages for each in patterns for file in package.glob(each)}
    files = {file for file in source.rglob("*.*") if "__pycache__" not in file.parts}
    assert files - declared == set()
