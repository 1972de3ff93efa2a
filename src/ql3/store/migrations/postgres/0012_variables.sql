-- This is not additive: an older release would give private Variables to the Tasks that take `*`.

ALTER TABLE variables ADD COLUMN shared BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE variables ADD COLUMN masked BOOLEAN NOT NULL DEFAULT TRUE;
-- The upgrade left it shared, and nobody has chosen its kind since.
ALTER TABLE variables ADD COLUMN unreviewed BOOLEAN NOT NULL DEFAULT FALSE;

-- The names and patterns in each Task's current revision. The code that runs this migration fills
-- it, and then decides which Variables stay shared, since SQL cannot decode a `secretRef`.
CREATE TABLE variable_uses (
    project_id TEXT COLLATE "C" NOT NULL,
    is_pattern BOOLEAN NOT NULL,
    selector   TEXT COLLATE "C" NOT NULL,
    power      INTEGER NOT NULL,
    selective  BOOLEAN NOT NULL,
    task_id    TEXT COLLATE "C" NOT NULL,
    alias      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (project_id, is_pattern, selector, power, selective, task_id, alias)
);
CREATE INDEX variable_uses_of_task ON variable_uses (project_id, task_id);
