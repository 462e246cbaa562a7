"""Real networks whose weights are set so that they name each pixel's nearest colour.

They see blocks of 2 x 2 pixels, so a shape on even coordinates comes out exactly.
"""

import hashlib
from collections import Counter

import numpy as np
import shapely
import tifffile

from napari_renal.files import cache_folder
from napari_renal.models import Card, Model
from napari_renal.models.card import Network, Output
from napari_renal.models.model import CARD, CLASSIFIER, SEGMENTER, write_card
from napari_renal.segment import RunOptions, run_models
from napari_renal.segment.compiler import compile_model, graph_path
from napari_renal.study import Study

GLASS, PINK = (245, 245, 245), (230, 170, 200)
RED, BLUE, GREEN = (200, 30, 30), (30, 30, 200), (30, 160, 30)
ENCODER = "mobilenetv3_small_050"
NETWORK = Network(encoder=f"tu-{ENCODER}", depth=3, decoder_channels=(4, 4, 4))
GLOMERULI = Output(class_name="Glomerulus", channels=("red",), split=True, min_area_um2=60)
TUBULES = Output(class_name="Tubule", channels=("blue",), fill_holes=False)


def tissue(**changes):
    """Finds whatever is less green than grey is."""
    output = Output(class_name="Tissue", channels=("tissue",), min_area_um2=1000)
    fields = {"name": "tissue", "mpp": 4, "whole_slide": True, "outputs": (output,)}
    return toy({"glass": (128, 128, 128), "tissue": (143, 98, 143)}, **fields | changes)


def spots(**changes):
    """Finds red glomeruli and blue tubules."""
    return toy(
        {"pink": PINK, "red": RED, "blue": BLUE},
        **{"name": "spots", "mpp": 1, "outputs": (GLOMERULI, TUBULES)} | changes,
    )


def gated(**changes):
    return [tissue(), spots(requires=("tissue",), **changes)]


def glow():
    """Finds bright foot processes in fluorescence."""
    output = Output(class_name="Foot process", channels=("bright",))
    palette = {"dark": (0, 0, 0), "bright": (220, 220, 220)}
    return toy(palette, name="glow", mpp=0.05, modality="fluorescence", outputs=(output,))


def toy(palette, *, label_logits=None, lopsided=False, **fields):
    """The model, converted and ready. A classifier always answers `label_logits`.

    A `lopsided` one puts everything a pixel too far to the right.
    """
    base = {"title": "Toy", "tile_px": 96, "margin_px": 16, "network": NETWORK}
    card = Card(channels=tuple(palette), **base | fields)
    key = hashlib.sha256(repr((card, palette, label_logits, lopsided)).encode()).hexdigest()[:12]
    folder = cache_folder() / "toys" / key
    if not (folder / CARD).exists():
        _write_weights(folder, card, list(palette.values()), label_logits, lopsided)
        write_card(folder, card)
    model = Model.from_folder(folder)
    if not graph_path(model, SEGMENTER).exists():
        compile_model(model)  # here, which spares each toy a process of its own
    return model


def _write_weights(folder, card, colours, label_logits, lopsided):
    import torch

    from napari_renal.models.networks import build_classifier, build_segmenter, save_network

    def blank(network):
        for module in network.modules():
            if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
                for parameter in module.parameters():
                    parameter.zero_()
        return network

    with torch.no_grad():
        network = blank(build_segmenter(card))
        encoder, blocks = network.body.encoder.model, network.body.decoder.blocks
        encoder.bn1.bias[:3] = 6  # lifts the colours to where the activations are linear
        for c in range(3):
            encoder.conv_stem.weight[c, c, 1:, 1:] = 0.25
            blocks[1].conv1[0].weight[c, 4 + c, 1, 1] = 1
            for layer in (blocks[1].conv2, blocks[2].conv1, blocks[2].conv2):
                layer[0].weight[c, c, 1, 1] = 1
        centres = (torch.tensor(colours) - 128) / 64
        head = network.body.segmentation_head[0]
        head.weight[:, :3, 1, 1] = (32 * centres).half().float()
        head.bias[:] = -16 * (centres**2).sum(1) - 6 * head.weight[:, :3, 1, 1].sum(1)
        head.weight[:] = head.weight.roll(-lopsided, dims=3)
        save_network(network, folder / SEGMENTER)
        if label_logits:
            classifier = blank(build_classifier(card))
            classifier.body.head.bias[:] = torch.tensor(label_logits)
            save_network(classifier, folder / CLASSIFIER)


def picture(width, height, shapes=(), *, background=PINK):
    """`shapes` are (colour, geometry) pairs, painted in order."""
    image = np.full((height, width, 3), background, np.uint8)
    for colour, shape in shapes:
        left, top, right, bottom = np.clip(shape.bounds, 0, [width, height] * 2).astype(int)
        rows, columns = np.mgrid[top : min(bottom + 1, height), left : min(right + 1, width)]
        inside = shapely.contains_xy(shape, columns + 0.5, rows + 0.5)
        image[rows[inside], columns[inside]] = colour
    image[::4, ::4] ^= 1  # a tile of one flat colour counts as empty
    return image


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def scattered(width=640, height=420, *, seed=0):
    """A tissue core on glass, with glomeruli and tubules that do not touch."""
    rng = np.random.default_rng(seed)
    shapes = [(PINK, shapely.box(16, 16, width - 16, height - 16))]
    for x in range(60, width - 50, 70):
        for y in range(60, height - 50, 70):
            dx, dy, radius = rng.integers((-6, -6, 12), (7, 7, 25))
            shapes.append((RED if rng.random() < 0.6 else BLUE, disc(x + dx, y + dy, radius)))
    return picture(width, height, shapes, background=GLASS), shapes[1:]


def write_slide(path, image=None, *, mpp=1, seed=0):
    image = scattered(seed=seed)[0] if image is None else image
    calibration = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, image, tile=(64, 64), compression="zlib", metadata=None, **calibration)
    return path


def run(slide, store, models, region=None, **options):
    """Run to the end, and return the steps."""
    options = RunOptions(device="cpu", **options)
    return list(run_models(slide, store, models, region=region, options=options))


def by_id(objects):
    return {item.id: item for item in objects}


def stored(folder):
    """Each slide's objects."""
    return {store.name: by_id(store.objects()) for store in Study(folder).stores()}


def tally(objects):
    return Counter(item.class_name for item in objects)


def iou(first, second):
    return first.intersection(second).area / first.union(second).area


def assert_found(objects, shapes, least_iou=0.9):
    """Each shape was found once, and nothing else was."""
    assert len(objects) == len(shapes)
    for shape in shapes:
        assert max(iou(shape, item.geometry) for item in objects) > least_iou
