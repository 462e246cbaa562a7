"""Model cards, lookup and runtimes. Importing this imports no torch."""

from napari_renal.models.card import Card
from napari_renal.models.lookup import SHIPPED, available_models, load_model
from napari_renal.models.model import Model

__all__ = ["SHIPPED", "Card", "Model", "available_models", "load_model"]
