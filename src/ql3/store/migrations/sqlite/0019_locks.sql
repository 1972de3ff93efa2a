-- The locks whose slots were set. Any other has one slot.
CREATE TABLE locks (
    project_id TEXT NOT NULL REFERENCES projects,
    name       TEXT NOT NULL,
    slots      INTEGER NOT NULL CHECK (slots >= 1),
    -- The manifest that states it.
    source     TEXT,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;
