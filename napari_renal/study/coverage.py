"""Which tissue and glomeruli each run saw.

Models skip the glass. Tissue that a person adds or restores after a run would otherwise count as
analysed and found empty, which reads as pure fibrosis. Likewise, a glomerulus that is drawn after
a run would count as one without a tuft.
"""

import json
from sqlite3 import Connection

import shapely
from shapely import Geometry

from napari_renal.slides.geometry import Region
from napari_renal.study import rows
from napari_renal.study.classes import GLOMERULUS, TISSUE
from napari_renal.study.shapes import without

_NOTE = "tissue seen by runs up to "
GLOMERULI_NOTE = "glomeruli seen by run "


def remember_tissue(sql: Connection) -> None:
    """Call before the tissue changes. The first change after a run notes what that run saw."""
    (latest,) = sql.execute("SELECT max(number) FROM runs").fetchone()
    key = f"{_NOTE}{latest}"
    if latest and not sql.execute("SELECT 1 FROM notes WHERE key = ?", (key,)).fetchone():
        sql.execute("INSERT INTO notes VALUES (?, ?)", (key, json.dumps(_tissue(sql).wkb_hex)))


def tissue_added(sql: Connection) -> dict[int, Geometry]:
    """For each run that is followed by a change of the tissue, the tissue that it did not see."""
    notes = sql.execute("SELECT key, value FROM notes WHERE key GLOB ?", (f"{_NOTE}*",))
    seen = {int(key.removeprefix(_NOTE)): shapely.from_wkb(json.loads(v)) for key, v in notes}
    if not seen:
        return {}
    tissue = _tissue(sql)
    unseen = {latest: without(tissue, [then]) for latest, then in seen.items()}
    added, outlined = {}, False
    for number, classes in sql.execute("SELECT number, classes FROM runs ORDER BY number"):
        latest = min((latest for latest in seen if latest >= number), default=None)
        if TISSUE in json.loads(classes):
            outlined = True
        # Where nobody had looked for tissue, a model looks everywhere.
        elif latest is not None and (outlined or not seen[latest].is_empty):
            added[number] = unseen[latest]
    return added


def remember_glomeruli(sql: Connection, run: int, area: Geometry) -> None:
    """Note the bounds of the glomeruli in which a run can find tufts."""
    region = Region.from_bounds(*area.bounds)
    found = rows.select(sql, "geometry", region=region, classes=[GLOMERULUS])
    bounds = shapely.bounds(shapely.from_wkb([blob for (blob,) in found])).round().tolist()
    sql.execute("INSERT INTO notes VALUES (?, ?)", (f"{GLOMERULI_NOTE}{run}", json.dumps(bounds)))


def _tissue(sql: Connection) -> Geometry:
    pieces = shapely.from_wkb([blob for (blob,) in rows.select(sql, "geometry", classes=[TISSUE])])
    return shapely.union_all([shapely.Polygon(), *pieces[shapely.area(pieces) > 0]])
