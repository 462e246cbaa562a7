"""The card of `glomeruli`."""

from napari_renal.models.card import Card, Classifier, Network, Output, Preset
from napari_renal.study.classes import GLOMERULUS
from napari_renal.study.findings import GLOBAL_SCLEROSIS, NO_LESION
from recipes.credits import credits

# Its labels are in the order of the segmenter's channels, so they share bit masks.
CLASSIFIER = Classifier(
    class_name=GLOMERULUS, lesions=(NO_LESION, GLOBAL_SCLEROSIS), min_confidence=0.65
)
CARD = Card(
    name="glomeruli",
    title="Glomeruli",
    description="Outlines glomeruli at Bowman's capsule and tells which are globally sclerosed.",
    mpp=3.0,
    mouse=Preset(mpp=1.3, min_area_um2={GLOMERULUS: 400}),
    tile_px=576,
    margin_px=64,  # with less, a large glomerulus can be cut flat where two tiles meet
    quantize=True,
    requires=("tissue",),
    network=Network(architecture="light-unet", decoder_channels=(64, 32)),
    channels=("background", "open", "sclerosed"),
    outputs=(
        Output(
            class_name=GLOMERULUS,
            channels=("open", "sclerosed"),
            threshold=0.35,
            split=True,
            min_area_um2=1700,
        ),
    ),
    classifier=CLASSIFIER,
    mask_values={
        "1": f"{GLOMERULUS}: {NO_LESION}",
        "2": f"{GLOMERULUS}: {GLOBAL_SCLEROSIS}",
        "not_globally_sclerotic": f"{GLOMERULUS}: {NO_LESION}",
        "globally_sclerotic": f"{GLOMERULUS}: {GLOBAL_SCLEROSIS}",
    },
    training="A segmenter proposes glomeruli, and a classifier rejects or classes each one. Both "
    "began as an ImageNet encoder, and saw darker, paler and coarser copies of the images. The "
    "classifier also learnt from DINOv2, and was calibrated on validation slides.",
    data=credits(
        *("cgmh", "he2024", "hubmap2021", "hubmap-frozen", "neptune", "bupt", "aidpath"),
        *("mouse-he", "aachen-ihc", "unlabelled-more", "hubmap-microvessels", "monuseg"),
        *("nuinsseg", "synthetic"),
    ),
    limitations=(
        'It tells only global sclerosis: "No lesion" means "not globally sclerosed". No labels '
        "exist for segmental sclerosis, crescents or ischaemic change.",
        "Small sclerosed glomeruli in scarred tissue are the usual misses.",
        "Nearly all its mice are one laboratory's H&E fields, without any sclerosed glomerulus.",
    ),
)
