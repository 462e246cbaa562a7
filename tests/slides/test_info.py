import json
import sys

import typer
from typer.testing import CliRunner

from napari_renal.cli.info import backends, info


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_info_gives_figures_and_no_header_text(write_svs, picture):
    path = write_svs(picture, fields=b"|MPP = 0.25|Title = PATIENT-7")
    as_json, text = run(info, path, "--json"), run(info, path)
    fixed = {"width": 1031, "height": 771, "mpp_x": 0.25, "mpp_y": 0.25, "levels": 2}
    assert fixed.items() <= json.loads(as_json).items()
    assert "0.25 × 0.25 µm (Aperio header)" in text
    assert "PATIENT" not in as_json + text


def test_an_unknown_pixel_size_is_null(write_svs, picture):
    path = write_svs(picture, fields=b"")
    assert json.loads(run(info, path, "--json"))["mpp_x"] is None
    assert "--mpp" in run(info, path)


def test_backends_give_versions_and_reasons(monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    found = {backend["name"]: backend for backend in json.loads(run(backends, "--json"))}
    assert "(library 4." in found["openslide-python"]["version"]
    assert found["nd2"]["version"] is None
    assert 'pip install ".[microscopy]"' in run(backends)
