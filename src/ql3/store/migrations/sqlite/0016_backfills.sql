-- A Backfill is a position in a range of a Task's due times. The Task's head guards its row.
CREATE TABLE backfills (
    backfill_id       INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id        TEXT NOT NULL,
    task_id           TEXT NOT NULL,
    first_revision    INTEGER NOT NULL,
    from_ms           BIGINT NOT NULL,
    to_ms             BIGINT NOT NULL,
    -- Every due time up to here has been admitted or left out.
    position_ms       BIGINT NOT NULL,
    -- From when the Task's history was whole as it began. Its own Runs may push older ones out.
    history_from_ms   BIGINT NOT NULL,
    selection         TEXT NOT NULL,
    parallel          INTEGER NOT NULL,
    -- A JSON object.
    parameters        TEXT NOT NULL,
    started_by        TEXT,
    created_at_ms     BIGINT NOT NULL,
    state             TEXT NOT NULL,
    finished_at_ms    BIGINT,
    planned           BIGINT NOT NULL,
    admitted          BIGINT NOT NULL,
    succeeded         BIGINT NOT NULL,
    failed            BIGINT NOT NULL,
    passed_succeeded  BIGINT NOT NULL,
    passed_unfinished BIGINT NOT NULL,
    passed_unknown    BIGINT NOT NULL,
    dismissed         BOOLEAN NOT NULL,
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
);
CREATE INDEX backfills_of_project ON backfills (project_id, backfill_id);
CREATE INDEX backfills_of_task ON backfills (project_id, task_id, backfill_id);
CREATE INDEX backfills_unfinished ON backfills (backfill_id) WHERE finished_at_ms IS NULL;
CREATE INDEX backfills_by_end ON backfills (finished_at_ms) WHERE finished_at_ms IS NOT NULL;

-- The work that failed in a Backfill, its followers' too. It outlasts the Runs in history.
CREATE TABLE backfill_failures (
    backfill_id BIGINT NOT NULL REFERENCES backfills ON DELETE CASCADE,
    project_id  TEXT NOT NULL,
    task_id     TEXT NOT NULL,
    due_at_ms   BIGINT NOT NULL,
    run_id      BIGINT NOT NULL,
    -- Whether the due time has succeeded since, or a person has dismissed the failure.
    settled     BOOLEAN NOT NULL,
    PRIMARY KEY (backfill_id, task_id, due_at_ms)
);
CREATE INDEX backfill_failures_of_work ON backfill_failures (project_id, task_id, due_at_ms)
    WHERE NOT settled;
CREATE INDEX backfill_failures_standing ON backfill_failures (backfill_id, due_at_ms)
    WHERE NOT settled;

-- No foreign key: a Run may outlast its Backfill in history.
ALTER TABLE runs ADD COLUMN backfill_id BIGINT;
CREATE UNIQUE INDEX runs_once_in_backfill ON runs (backfill_id, due_at_ms) WHERE cause = 'backfill';
CREATE INDEX runs_of_backfill ON runs (backfill_id, run_id) WHERE backfill_id IS NOT NULL;
CREATE INDEX runs_unfinished_of_backfill ON runs (backfill_id, task_id)
    WHERE backfill_id IS NOT NULL AND finished_at_ms IS NULL;
