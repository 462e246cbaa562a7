"""Who labelled each training set, and on what terms."""

from napari_renal.models.card import TrainingSet

_UNSTATED = "not stated"
_SETS = {
    "cgmh": ("a hospital's H&E biopsies; annotator not stated", _UNSTATED),
    "he2024": ("He et al., Sci Rep 2024", _UNSTATED),
    "hubmap2021": ('HuBMAP, "Hacking the Kidney"', _UNSTATED),
    "hubmap-frozen": ("HuBMAP; outlines by the Indiana University team", "open access"),
    "hubmap-microvessels": ('HuBMAP, "Hacking the Human Vasculature"', _UNSTATED),
    "bupt": ("Jiang et al., Am J Pathol 2021", _UNSTATED),
    "aidpath": ("Bueno et al. 2020; crops by Weishaupt et al. 2025", "CC BY-NC-SA 4.0"),
    "neptune": ("Jayapandian et al., Kidney Int 2021; cut by Deng et al.", _UNSTATED),
    "aachen-mouse": ("Bouteldja et al., JASN 2021", "from an AGPL-3.0 repository"),
    "aachen-ihc": ("Bouteldja et al.", "from an AGPL-3.0 repository"),
    "unlabelled": ("images in five stains from public repositories, without labels", _UNSTATED),
    "unlabelled-more": (
        "Sirius red cores, tiles in four stains and a nephrectomy, without labels",
        "not stated; the nephrectomy MIT",
    ),
    "mouse-he": ("N. Camarda's endotheliosis project", "from an Apache-2.0 repository"),
    "nuinsseg": ("Mahbod et al., Sci Data 2024", "CC BY 4.0"),
    "monuseg": ("Kumar et al., IEEE TMI 2017, 2020", "CC BY-NC-SA 4.0"),
    "dsb2018": ("Broad Institute, BBBC038", "CC0"),
    "amap": ("Butt, Unnersjö-Jess et al., Kidney Int 2023", "from a GPL-3.0 repository"),
    "synthetic": ("synthetic images from napari_renal.samples", "BSD-3-Clause"),
}


def credits(*names: str) -> tuple[TrainingSet, ...]:
    return tuple(TrainingSet(name=n, labels=_SETS[n][0], terms=_SETS[n][1]) for n in names)
