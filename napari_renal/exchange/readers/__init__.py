"""Readers for each annotation format. None of them touches the study."""

from pathlib import Path
from xml.parsers.expat import ExpatError

from shapely.errors import ShapelyError

from napari_renal.errors import DataError
from napari_renal.exchange.readers import limits
from napari_renal.exchange.readers.annotations import AnnotationFile
from napari_renal.exchange.readers.geojson import read_geojson
from napari_renal.exchange.readers.xml import read_xml
from napari_renal.study import SlideStore

GEOJSON_SUFFIXES = (".geojson", ".json")
ANNOTATION_SUFFIXES = (*GEOJSON_SUFFIXES, ".xml")


def read_annotations(path: Path, store: SlideStore) -> AnnotationFile:
    """Read any supported file, or raise a DataError that says what is wrong with it."""
    try:
        found = _read(path, store)
        labels = {annotation.label for annotation in found.annotations}
        limits.check(len(labels), limits.MAX_CLASSES, "classes")
        return found
    except OSError as error:
        problem = f"{error.strerror or error}. Check the path and that the file is readable"
    except limits.LimitError as error:
        problem = f"{error}. Simplify the annotations, or split them among several files"
    except RecursionError:
        problem = f"it has more than the limit of {limits.MAX_NESTING} levels of nesting. {_AGAIN}"
    except UnicodeError:
        problem = "its text is not UTF-8. Save it as UTF-8"
    except (ValueError, TypeError, LookupError, OverflowError, ExpatError, ShapelyError) as error:
        problem = f"{str(error)[:200].rstrip('.')}. {_AGAIN}"
    raise DataError(f"Cannot import {path}: {problem}.")


_AGAIN = "Export it again from the program that made it"


def _read(path: Path, store: SlideStore) -> AnnotationFile:
    size = path.stat().st_size
    if not size:
        raise ValueError("it is empty")
    limits.check(size, limits.MAX_FILE_BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix in GEOJSON_SUFFIXES:
        return read_geojson(path)
    if suffix == ".xml":
        return read_xml(path, slide_mpp=store.pixel_size.mean_um if store.pixel_size else None)
    raise ValueError(f"its name ends in none of {', '.join(ANNOTATION_SUFFIXES)}")
