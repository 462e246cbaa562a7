"""The vocabulary of classes and lesions."""

TISSUE = "Tissue"
CORTEX = "Cortex"
GLOMERULUS = "Glomerulus"
TUFT = "Tuft"
TUBULE = "Tubule"
ARTERY = "Artery"
LUMEN = "Lumen"
VEIN_OR_TEAR = "Vein or tear"
NUCLEUS = "Nucleus"
FOOT_PROCESS = "Foot process"
SLIT_DIAPHRAGM = "Slit diaphragm"
FOOT_PROCESS_ROI = "Foot-process ROI"

NO_LESION = "No lesion"
GLOBAL_SCLEROSIS = "Global sclerosis"
SEGMENTAL_SCLEROSIS = "Segmental sclerosis"
CRESCENT = "Crescent"
ISCHEMIC = "Ischemic"

# Okabe-Ito and Tol colours, which stay apart in the common kinds of colour blindness.
CLASS_COLORS = {
    TISSUE: "#888888",
    CORTEX: "#999933",
    GLOMERULUS: "#009E73",
    TUFT: "#F0E442",
    TUBULE: "#0072B2",
    ARTERY: "#D55E00",
    LUMEN: "#56B4E9",
    VEIN_OR_TEAR: "#332288",
    NUCLEUS: "#E69F00",
    FOOT_PROCESS: "#56B4E9",
    SLIT_DIAPHRAGM: "#E69F00",
    FOOT_PROCESS_ROI: "#999933",
}
LESION_COLORS = {
    NO_LESION: "#009E73",
    GLOBAL_SCLEROSIS: "#000000",
    SEGMENTAL_SCLEROSIS: "#E69F00",
    CRESCENT: "#882255",
    ISCHEMIC: "#88CCEE",
}
LESIONS = tuple(LESION_COLORS)
OTHER_COLOR = "#CC79A7"

# The classes that can hold each class, innermost first.
CONTAINERS = {
    TUFT: (GLOMERULUS,),
    LUMEN: (ARTERY,),
    NUCLEUS: (TUFT, GLOMERULUS, TUBULE, ARTERY, VEIN_OR_TEAR),
}
