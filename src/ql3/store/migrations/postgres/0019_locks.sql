-- The locks whose slots were set. Any other has one slot.
CREATE TABLE locks (
    project_id TEXT COLLATE "C" NOT NULL REFERENCES projects,
    name       TEXT COLLATE "C" NOT NULL,
    slots      INTEGER NOT NULL CHECK (slots >= 1),
    -- The manifest that states it.
    source     TEXT COLLATE "C",
    PRIMARY KEY (project_id, name)
);
