import hashlib
import re
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_renal.errors import RenalError
from napari_renal.samples import CATALOGUE, fetch_sample
from napari_renal.samples.__main__ import write_small_samples
from napari_renal.slides import open_slide

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A catalogue entry whose file, tmp_path / "image.png", comes from a loopback server."""
    monkeypatch.setenv("NAPARI_RENAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Image.fromarray(PIXELS).save(tmp_path / "image.png")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield replace(
            CATALOGUE["mouse-pas"],
            url=f"http://127.0.0.1:{server.server_port}/image.png",
            sha256=hashlib.sha256((tmp_path / "image.png").read_bytes()).hexdigest(),
        )
        server.shutdown()


def test_every_entry_is_pinned_and_credited():
    assert len(CATALOGUE) == 3
    for sample in CATALOGUE.values():
        assert re.match(
            r"https://raw\.githubusercontent\.com/[^/]+/[^/]+/[0-9a-f]{40}/", sample.url
        )
        assert re.fullmatch("[0-9a-f]{64}", sample.sha256)
        assert sample.credit and sample.licence and sample.mpp_source


def test_a_download_is_calibrated_lossless_and_kept(served, tmp_path):
    path = fetch_sample(served)
    with open_slide(path) as slide:
        assert slide.pixel_size.x_um == pytest.approx(0.337)
        assert np.array_equal(slide.read(slide.region, (60, 40)), PIXELS)
    (tmp_path / "image.png").unlink()
    assert fetch_sample(served) == path


def test_a_changed_file_is_discarded(served, tmp_path):
    (tmp_path / "image.png").write_text("Please sign in to this network")
    with pytest.raises(RenalError, match="pinned hash"):
        fetch_sample(served)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_missing_file_is_one_message(served, tmp_path):
    (tmp_path / "image.png").unlink()
    with pytest.raises(RenalError, match=r"Cannot download.*404"):
        fetch_sample(served)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(RenalError, match="mouse-pas"):
        fetch_sample("liver")


def test_the_small_samples_can_be_regenerated(tmp_path):
    write_small_samples(tmp_path)
    kept = Path(__file__).parents[2] / "sample_data"
    assert {path.name for path in tmp_path.iterdir()} == {p.name for p in kept.glob("synthetic-*")}
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1_000_000
