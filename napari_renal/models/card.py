"""card.json: everything about a model except its weights."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_renal.slides import Modality

MAX_CHANNELS = 32  # training holds a pixel's permitted channels in one 32-bit mask
BORDER = "border"
NOT_AN_OBJECT = "Not an object"

Species = Literal["human", "mouse"]
Name = Annotated[str, Field(min_length=1, max_length=200)]
# No colon or slash: timm reads those as addresses to fetch from.
Encoder = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,80}$")]
Share = Annotated[float, Field(ge=0, le=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Network(_Part):
    """A segmentation-models-pytorch network, or one of its encoders under a light decoder."""

    architecture: Literal["unet", "light-unet", "deeplabv3", "deeplabv3plus"] = "unet"
    encoder: Encoder = "tu-resnet18.a1_in1k"
    depth: int = Field(default=4, ge=3, le=5)
    blocks: int | None = Field(default=None, ge=1)  # kept in each stage of a light-unet's ResNet
    decoder_channels: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = (64, 32, 16, 16)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.architecture == "light-unet" and not 0 < len(self.decoder_channels) < self.depth:
            raise ValueError("a light-unet has from one to depth - 1 decoder levels")
        if self.blocks and self.architecture != "light-unet":
            raise ValueError("only a light-unet can leave out blocks")
        return self


class Classifier(_Part):
    """A timm network that looks at each candidate, to reject it or to name its lesion."""

    class_name: Name
    lesions: tuple[Name, ...] = Field(min_length=1, max_length=MAX_CHANNELS - 1)
    encoder: Encoder = "resnet18.a1_in1k"
    depth: int = Field(default=4, ge=2, le=5)
    size_px: int = Field(default=96, ge=32, le=512)
    margin: Share = 0.1  # of the bounding box, on each side
    min_confidence: Share = 0.5

    @property
    def labels(self) -> tuple[str, ...]:
        return (NOT_AN_OBJECT, *self.lesions)


class Output(_Part):
    """How one class of objects is made from the network's channels."""

    class_name: Name
    channels: tuple[Name, ...] = Field(min_length=1)
    threshold: float = Field(default=0.5, gt=0, lt=1)
    border_px: int = Field(
        default=0, ge=0, le=16
    )  # rim taught as border, and grown back afterwards
    deep_rim_px: float = Field(default=0, ge=0, le=16)  # if taught deeper than that, how deep
    core_threshold: float = Field(default=0.5, gt=0, lt=1)  # for what lies within that rim
    fill_holes: bool = True
    split: bool = False  # part touching convex objects by watershed
    min_area_um2: float = Field(default=0, ge=0)
    min_confidence: float = Field(default=0, ge=0, lt=1)
    max_size_px: int = Field(default=2048, ge=16, le=8192)
    inside: Name | None = None
    outside: tuple[Name, ...] = ()
    is_ground: bool = False  # not objects but stretches of any size, which are stored tile by tile


class Preset(_Part):
    """What differs for one species."""

    mpp: float = Field(gt=0.001, le=100)
    min_area_um2: dict[Name, Annotated[float, Field(ge=0)]] = {}


class TrainingSet(_Part):
    name: str
    labels: str  # who or what labelled it
    terms: str


class Figure(_Part):
    data: str
    metric: str
    value: float
    interval: tuple[float, float] | None = None


class Card(_Part):
    format: Literal[1] = 1
    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    title: Name
    description: str = ""
    modality: Modality = Modality.BRIGHTFIELD
    mpp: float = Field(gt=0.001, le=100)
    mouse: Preset | None = None
    tile_px: int = Field(default=384, ge=64, le=2048, multiple_of=32)
    margin_px: int = Field(default=32, ge=0)
    # Objects are as large as the slide, so a view is never enough. Several outputs part the class
    # that they lie inside, and the first takes what the others leave.
    whole_slide: bool = False
    smoothing_px: float = Field(default=1, gt=0, le=32)  # of a whole_slide model's probabilities
    quantize: bool = False  # run the segmenter in 8 bits on a CPU; for plain convolutions only
    requires: tuple[Name, ...] = ()
    network: Network = Network()
    channels: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CHANNELS)
    outputs: tuple[Output, ...] = Field(min_length=1, max_length=MAX_CHANNELS)
    classifier: Classifier | None = None
    mask_values: dict[str, str] = {}  # what an index's mask values and names are taken to mean
    adapted: bool = False  # an adapter corrects the networks' answers
    species: Species | None = None  # on which a study taught it
    parent: str | None = None  # digest of the model that this one was tuned from
    training: str = ""
    data: tuple[TrainingSet, ...] = ()
    figures: tuple[Figure, ...] = ()
    limitations: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 4 * self.margin_px > self.tile_px:
            raise ValueError("margin_px may be at most a quarter of tile_px")
        if len(set(self.channels)) < len(self.channels) or len(set(self.classes)) < len(
            self.outputs
        ):
            raise ValueError("channels and classes must each be named once")
        for output in self.outputs:
            needed = {*output.channels, *([BORDER] if output.border_px else [])}
            if unknown := needed - set(self.channels):
                raise ValueError(f"{output.class_name} uses unknown channels {sorted(unknown)}")
            later = self.classes[self.outputs.index(output) :]
            if {output.inside, *output.outside} & set(later):
                raise ValueError(f"{output.class_name} must follow the classes that place it")
        if self.classifier and self.classifier.class_name not in self.classes:
            raise ValueError("the classifier's class is not among the outputs")
        holders = {output.inside for output in self.outputs}
        if self.whole_slide and len(self.outputs) > 1 and (len(holders) > 1 or None in holders):
            raise ValueError("a whole_slide model has one output, or several inside one class")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(output.class_name for output in self.outputs)

    @property
    def lesions(self) -> tuple[str, ...]:
        return self.classifier.lesions if self.classifier else ()

    def output(self, class_name: str) -> Output:
        return self.outputs[self.classes.index(class_name)]

    def for_species(self, species: str) -> Card:
        """The card with that species' scale and minimum sizes in place."""
        if species != "mouse" or self.mouse is None:
            return self
        floors = self.mouse.min_area_um2
        outputs = tuple(
            o.model_copy(update={"min_area_um2": floors.get(o.class_name, o.min_area_um2)})
            for o in self.outputs
        )
        return self.model_copy(update={"mpp": self.mouse.mpp, "outputs": outputs})

    def changed(self, **changes: object) -> Card:
        """A validated copy."""
        return Card.model_validate(dict(self) | changes)
