import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_renal.errors import SlideError, UnreadableRegionError
from napari_renal.slides import SLIDE_SUFFIXES, Region, open_slide
from napari_renal.slides.readers import openslide as openslide_reader
from napari_renal.slides.slide import Slide

READERS = [open_slide, lambda path: Slide(path, openslide_reader.open_source(path))]


@pytest.mark.parametrize("suffix", [each for each in SLIDE_SUFFIXES if each != ".mrxs"])
def test_missing_empty_and_foreign_files(tmp_path, suffix):
    path = tmp_path / f"é slide{suffix}"
    with pytest.raises(SlideError, match="no such file"):
        open_slide(path)
    path.touch()
    with pytest.raises(SlideError, match="is empty"):
        open_slide(path)
    path.write_text("patient,age\n" * 50)
    with pytest.raises(SlideError, match=r"é slide.*(not an image|not the kind of image|extra)"):
        open_slide(path)


def test_folders(tmp_path):
    with pytest.raises(SlideError, match="is a folder"):
        open_slide(tmp_path)
    (tmp_path / "a.zarr").mkdir()
    with pytest.raises(SlideError, match="no OME-Zarr image"):
        open_slide(tmp_path / "a.zarr")


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["svs", "tif", "png", "jpg"])
def test_truncated_files(tmp_path, write_svs, picture, kind, kept, capfd):
    path = tmp_path / f"a.{kind}"
    if kind == "svs":
        path = write_svs(picture, compression="jpeg")
    else:
        Image.fromarray(picture[:200, :200]).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(SlideError, match="truncated"):
        open_slide(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("folder", ["svs", "ndpi", "dicom", "czi", "lif", "nd2", "ome_tiff"])
def test_truncated_real_files(shared_data, tmp_path, folder):
    whole = min((shared_data / "formats" / folder).iterdir())
    (tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    with pytest.raises(SlideError, match=r"truncated|extra"):
        open_slide(tmp_path / whole.name)


def test_mrxs_without_its_folder(tmp_path, picture):
    Image.fromarray(picture[:20, :20]).save(tmp_path / "case.mrxs", "JPEG")
    with pytest.raises(SlideError, match="folder named case"):
        open_slide(tmp_path / "case.mrxs")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "czifile", None)
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE")
    with pytest.raises(SlideError, match=r"pip install .*microscopy"):
        open_slide(tmp_path / "a.czi")


@pytest.mark.parametrize("reader", READERS)
def test_missing_tiles_are_glass(write_svs, picture, reader):
    path = write_svs(picture, compression="jpeg", downsamples=(1,))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages.first.tags["TileByteCounts"]
        counts.overwrite((0, *counts.value[1:]))
    with reader(path) as slide:
        for side in (128, 64):
            assert (slide.read(Region(0, 0, 128, 128), (side, side)) == 255).all()
        assert slide.read(Region(128, 0, 128, 128), (8, 8)).mean() < 220


@pytest.mark.parametrize("reader", READERS)
def test_a_corrupt_tile_spoils_only_its_surroundings(write_svs, picture, reader):
    path = write_svs(picture, compression="jpeg")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[0])
        file.write(bytes(tiff.pages.first.databytecounts[0]))
    with reader(path) as slide:
        for side in (100, 50):
            with pytest.raises(UnreadableRegionError, match="x = 0, y = 0"):
                slide.read(Region(0, 0, 100, 100), (side, side))
        elsewhere = slide.read(Region(600, 600, 100, 100), (100, 100))
        assert np.abs(elsewhere - picture[600:700, 600:700].astype(int)).mean() < 3
        assert (slide.pyramid()[0][:9, :9].compute() == 128).all()


def test_sizes_past_the_limits_are_refused_from_the_header(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((16, 16), np.uint8), tile=(16, 16), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(2**31)
    with pytest.raises(SlideError, match="limit is 1,000,000"):
        open_slide(tmp_path / "a.tif")

    Image.new("RGB", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(SlideError, match="400 megapixels"):
        open_slide(tmp_path / "a.png")
