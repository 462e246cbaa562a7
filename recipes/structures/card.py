"""The card of `structures`."""

from napari_renal.models.card import Card, Network, Output, Preset
from napari_renal.study.classes import (
    ARTERY,
    GLOMERULUS,
    LUMEN,
    TISSUE,
    TUBULE,
    TUFT,
    UNRECOGNISED,
    VEIN_OR_TEAR,
)
from recipes.credits import credits
from recipes.structures import data as sets
from recipes.structures import unknown

CARD = Card(
    name="structures",
    title="Tubules, tufts and arteries",
    description="Outlines tubules, glomerular tufts, arteries with their lumina, veins and tears, "
    "and marks ground that it does not recognise.",
    mpp=sets.HUMAN_MPP,
    mouse=Preset(
        mpp=sets.MOUSE_MPP,
        min_area_um2={TUBULE: 150, TUFT: 57, ARTERY: 100, LUMEN: 5, VEIN_OR_TEAR: 341},
    ),
    tile_px=416,
    margin_px=48,  # with less, tubules are cut flat where two tiles meet
    quantize=True,
    requires=("tissue", "glomeruli"),
    network=Network(architecture="light-unet", decoder_channels=(96, 64, 32)),
    channels=(*sets.CHANNELS, unknown.CHANNEL),
    outputs=(
        Output(
            class_name=TUFT, channels=("tuft",), threshold=0.3, min_area_um2=341, inside=GLOMERULUS
        ),
        Output(
            class_name=ARTERY,
            channels=("wall", "lumen"),
            min_area_um2=400,
            min_confidence=0.7,
            inside=TISSUE,
            outside=(GLOMERULUS,),
        ),
        Output(class_name=LUMEN, channels=("lumen",), min_area_um2=15, inside=ARTERY),
        Output(
            class_name=TUBULE,
            channels=("tubule",),
            border_px=sets.RIM_PX,
            threshold=0.4,
            core_threshold=0.6,
            min_area_um2=250,
            min_confidence=0.7,
            inside=TISSUE,
            outside=(GLOMERULUS, ARTERY),
        ),
        Output(
            class_name=VEIN_OR_TEAR,
            channels=("vein",),
            fill_holes=False,
            min_area_um2=700,
            max_size_px=1024,
            inside=TISSUE,
            outside=(GLOMERULUS, ARTERY, TUBULE),
        ),
        Output(
            class_name=UNRECOGNISED,
            channels=(unknown.CHANNEL,),
            is_ground=True,
            min_area_um2=2000,
            inside=TISSUE,
            outside=(GLOMERULUS,),
        ),
    ),
    training="It began as an ImageNet encoder, and saw darker, paler and coarser copies of its "
    "images. The labels are partial public ones, synthetic tissue and damage, 410 windows that a "
    "vision-language model outlined, some by prompting SAM 2.1, and tiles that a head on DINOv2 "
    "and the network itself labelled together. No pathologist has reviewed those two kinds.",
    data=credits(
        *("neptune", "aachen-mouse", "aachen-ihc", "cgmh", "hubmap-microvessels", "hubmap2021"),
        *("hubmap-frozen", "he2024", "bupt", "mouse-he", "unlabelled", "unlabelled-more"),
        "synthetic",
    ),
    limitations=(
        "Back-to-back tubules can fuse where no basement membrane shows, above all in H&E. Tubular "
        "counts, sizes and distances need review; the tubular area suffers less.",
        "Atrophic tubules in scars are often missed, which raises the fibrosis score.",
        "Arterioles are often missed or called tubules, and fibrous bands can be called arteries.",
        "Lumina, veins and tears rest almost wholly on model-labelled and synthetic outlines.",
        "It has seen only synthetic folds, debris and blood, and one tumour.",
        "The mouse preset rests on eight PAS patches, and is tested only for tubules.",
    ),
)
