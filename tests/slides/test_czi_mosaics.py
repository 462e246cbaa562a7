"""Scanned CZI layouts, written here because no small public file has them."""

import struct

import imagecodecs
import numpy as np
import pytest

from napari_renal.slides import Region, open_slide

pytest.importorskip("czifile")

XML = b"""<ImageDocument><Metadata><Scaling><Items><Distance Id="X"><Value>2.2e-07</Value>
</Distance></Items></Scaling></Metadata></ImageDocument>"""


def segment(name, body):
    return struct.pack("<16sqq", name, len(body), len(body)) + body


def write_czi(path, blocks):
    """Each block is (pixels, x, y, downsample, scene), compressed as ZEN does with zstd."""
    body, entries = b"", []
    for index, (pixels, x, y, step, scene) in enumerate(blocks):
        height, width = pixels.shape[:2]
        axes = [(b"X", x, width * step, width), (b"Y", y, height * step, height)]
        axes += [(b"S", scene, 1, 1), (b"M", index, 1, 1)]
        if pixels.ndim == 3:
            kind, data = 3, b"\x01" + imagecodecs.zstd_encode(pixels[..., ::-1].tobytes())
        else:
            split = np.concatenate([pixels & 255, pixels >> 8]).astype(np.uint8)
            kind, data = 1, b"\x03\x01\x01" + imagecodecs.zstd_encode(split.tobytes())
        entry = struct.pack("<2siqii6xi", b"DV", kind, 112 + len(body), 0, 6, len(axes))
        entry += b"".join(struct.pack("<4sii4xi", *axis) for axis in axes)
        entries.append(entry)
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", head + data)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(XML), 0) + XML)
    start = 112 + len(body)
    header = struct.pack("<i48xqq12x", 1, start, start + len(directory))
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory + metadata)
    return path


def test_scenes_keep_their_places_with_glass_between(tmp_path, picture):
    left, right = picture[:100, :100], picture[:100, 100:200]
    blocks = [(left, -500, 70, 1, 0), (right, -300, 70, 1, 1)]
    blocks += [(left[::2, ::2], -500, 70, 2, 0), (right[::2, ::2], -300, 70, 2, 1)]
    blocks += [(left[::4, ::4], -500, 70, 4, 0)]
    expected = np.hstack([left, np.full_like(left, 255), right])
    with open_slide(write_czi(tmp_path / "a.czi", blocks)) as slide:
        assert [level.downsample for level in slide.levels] == [1, 2]
        assert slide.pixel_size.x_um == pytest.approx(0.22)
        assert (slide.thumbnail(300) == expected).all()
        assert (slide.thumbnail(150) == expected[::2, ::2]).all()


def test_scenes_at_one_origin_are_not_overlaid(tmp_path):
    first, second = np.random.default_rng(0).integers(0, 4000, (2, 20, 30), np.uint16)
    path = write_czi(tmp_path / "a.czi", [(first, 0, 0, 1, 0), (second, 0, 0, 1, 1)])
    with open_slide(path) as slide:
        assert (slide.read_channel(Region(0, 0, 30, 20), (30, 20)) == first).all()
        assert slide.notes == ("Only the first of 2 positions is read.",)
