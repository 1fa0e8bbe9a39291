-- `floor` is the head at the last wipe. Otherwise the head is the newest event's sequence.
CREATE TABLE logs (
    id    INTEGER PRIMARY KEY,
    name  TEXT NOT NULL UNIQUE,
    floor INTEGER NOT NULL DEFAULT 0
);

-- Rows lie in arrival order, so a commit for a hundred sessions dirties a few pages, not a hundred.
CREATE TABLE events (
    log         INTEGER NOT NULL,
    sequence    INTEGER NOT NULL,
    run_version INTEGER NOT NULL,
    type        TEXT NOT NULL,
    body        BLOB NOT NULL
);
CREATE UNIQUE INDEX events_in_order ON events (log, sequence);

CREATE TABLE records (
    grp   TEXT NOT NULL,
    key   TEXT NOT NULL,
    value BLOB NOT NULL
);
CREATE UNIQUE INDEX records_in_order ON records (grp, key);

CREATE TABLE work (
    queue TEXT NOT NULL,
    key   TEXT NOT NULL,
    due   INTEGER NOT NULL,
    token TEXT NOT NULL,
    held  INTEGER NOT NULL,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
CREATE INDEX work_by_time ON work (queue, due);

CREATE TABLE blobs (
    log  TEXT NOT NULL,
    name TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (log, name)
);
