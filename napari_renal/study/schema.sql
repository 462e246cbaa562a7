-- One slide's objects. Geometry is WKB in level-0 pixels.
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE revision (number INTEGER NOT NULL);
INSERT INTO revision VALUES (0);

CREATE TABLE objects (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    geometry BLOB NOT NULL, class_name TEXT, lesion TEXT, origin TEXT NOT NULL,
    review TEXT NOT NULL, model TEXT, confidence REAL, lesion_confidence REAL, name TEXT,
    excluded INTEGER NOT NULL, role TEXT NOT NULL, id TEXT NOT NULL UNIQUE
);
CREATE INDEX objects_by_class ON objects (role, class_name, review);
-- Size and class are dimensions too, so a million nuclei do not slow a search for glomeruli.
CREATE VIRTUAL TABLE extents USING rtree (
    number, x0, x1, y0, y1, size0, size1, class0, class1
);

CREATE TABLE edits (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    description TEXT NOT NULL, author TEXT NOT NULL, time TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE changes (
    edit INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    side TEXT NOT NULL CHECK (side IN ('before', 'after')),
    geometry BLOB NOT NULL, class_name TEXT, lesion TEXT, origin TEXT NOT NULL,
    review TEXT NOT NULL, model TEXT, confidence REAL, lesion_confidence REAL, name TEXT,
    excluded INTEGER NOT NULL, role TEXT NOT NULL, id TEXT NOT NULL,
    x0 REAL, y0 REAL, x1 REAL, y1 REAL
);
CREATE INDEX changes_by_edit ON changes (edit);
CREATE INDEX changes_by_object ON changes (id);

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL, model_hash TEXT NOT NULL, classes TEXT NOT NULL, lesions TEXT NOT NULL,
    settings TEXT NOT NULL, region BLOB NOT NULL, version TEXT NOT NULL, time TEXT NOT NULL,
    finished INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE blocks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL, area BLOB NOT NULL, unreadable BLOB,
    PRIMARY KEY (run, key)
);
