-- The locks whose slots were set. Any other has one slot.
CREATE TABLE locks (
    project_id TEXT NOT NULL REFERENCES projects,
    name       TEXT NOT NULL,
    slots      INTEGER NOT NULL CHECK (slots >= 1),
    -- The manifest that states it.
    source     TEXT,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;

-- The locks that the current revisions name, without those of archived Tasks.
CREATE TABLE lock_uses (
    project_id TEXT NOT NULL,
    task_id    TEXT NOT NULL,
    name       TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id, name)
) WITHOUT ROWID;
CREATE INDEX lock_uses_by_name ON lock_uses (project_id, name, task_id);

-- The locks of a Run's Task revision, in order and separated by commas, or NULL for none.
-- It holds them while it has an unfinished Attempt, so nothing has to release them.
ALTER TABLE runs ADD COLUMN locks TEXT;

-- Runs with locks wait apart, so that the scan of the queue never has to pass them.
DROP INDEX runs_waiting;
CREATE INDEX runs_waiting ON runs (not_before_ms, run_id)
    WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NULL;
CREATE INDEX runs_waiting_with_locks ON runs (not_before_ms, run_id)
    WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL;
CREATE INDEX runs_in_line
    ON runs (project_id, locks, (backfill_id IS NOT NULL), not_before_ms, run_id)
    WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL;
