-- Runs get a cause, a due time, a parent and parameters. A definition that a daemon does not
-- understand becomes "unsupported". SQLite cannot change a CHECK, so three tables are rebuilt.

CREATE TABLE new_runs (
    run_id                 INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id             TEXT NOT NULL,
    task_id                TEXT NOT NULL,
    task_revision          INTEGER NOT NULL,
    task_content_digest    TEXT NOT NULL,
    trigger_id             TEXT,
    trigger_revision       INTEGER,
    trigger_content_digest TEXT,
    scheduled_for_ms       BIGINT,
    started_by             TEXT,
    -- No foreign key: retention may remove a parent before its children.
    parent_run_id          BIGINT,
    created_at_ms          BIGINT NOT NULL,
    not_before_ms          BIGINT NOT NULL,
    exclusive              BOOLEAN NOT NULL,
    node_label             TEXT,
    state                  TEXT NOT NULL DEFAULT 'queued',
    attempt                INTEGER NOT NULL DEFAULT 0,
    failures               INTEGER NOT NULL DEFAULT 0,
    started_at_ms          BIGINT,
    finished_at_ms         BIGINT,
    exit_code              INTEGER,
    stop_reason            TEXT,
    error                  TEXT,
    cause                  TEXT NOT NULL,
    due_at_ms              BIGINT NOT NULL,
    -- A JSON object, or NULL for none.
    parameters             TEXT,
    -- The template and parameters of `error`, as JSON, from which it can be translated.
    error_parts            TEXT,
    UNIQUE (project_id, trigger_id, scheduled_for_ms),
    FOREIGN KEY (project_id, task_id, task_revision) REFERENCES task_revisions,
    FOREIGN KEY (project_id, trigger_id, trigger_revision) REFERENCES trigger_revisions,
    -- SQLite builds a temporary index for an IN list on every insert, so these are spelled out.
    CHECK (CASE WHEN finished_at_ms IS NULL
        THEN state = 'queued' OR state = 'running' OR state = 'retry_wait'
        ELSE state = 'succeeded' OR state = 'failed' OR state = 'timed_out'
            OR state = 'cancelled' OR state = 'lost'
    END),
    CHECK ((trigger_id IS NULL) = (scheduled_for_ms IS NULL)),
    CHECK (CASE WHEN trigger_id IS NOT NULL
        THEN cause = 'schedule' OR cause = 'after'
        ELSE cause = 'manual' OR cause = 'retry' OR cause = 'backfill' OR cause = 'takeover'
    END)
);

-- The due time is the one that each job was given. A later migration corrects that of a follower.
INSERT INTO new_runs
SELECT r.*,
    CASE
        WHEN r.retry_of IS NOT NULL THEN 'retry'
        WHEN r.trigger_id IS NULL THEN 'manual'
        WHEN instr(t.content, '"spec":{"schema":"ql3/after@v1"') > 0 THEN 'after'
        ELSE 'schedule'
    END,
    coalesce(r.scheduled_for_ms, r.created_at_ms),
    NULL,
    NULL
FROM runs r
LEFT JOIN trigger_revisions t
    ON t.project_id = r.project_id AND t.trigger_id = r.trigger_id
        AND t.revision = r.trigger_revision;

-- The id of a Run that retention has removed is never given out again.
DELETE FROM sqlite_sequence WHERE name = 'new_runs';
UPDATE sqlite_sequence SET name = 'new_runs' WHERE name = 'runs';

DROP TABLE runs;
ALTER TABLE new_runs RENAME TO runs;
CREATE INDEX runs_of_task ON runs (project_id, task_id, run_id);
CREATE INDEX runs_unfinished ON runs (project_id, task_id) WHERE finished_at_ms IS NULL;
CREATE INDEX runs_waiting ON runs (not_before_ms, run_id)
    WHERE finished_at_ms IS NULL AND state <> 'running';
CREATE INDEX runs_unsuccessful ON runs (state, run_id)
    WHERE state = 'failed' OR state = 'timed_out' OR state = 'cancelled' OR state = 'lost';
CREATE INDEX runs_finished ON runs (finished_at_ms) WHERE finished_at_ms IS NOT NULL;

ALTER TABLE attempts ADD COLUMN error_parts TEXT;

-- The waiting Runs whose Task revision a node does not understand.
CREATE TABLE declined_runs (
    run_id BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    node   TEXT NOT NULL,
    PRIMARY KEY (run_id, node)
) WITHOUT ROWID;

CREATE TABLE new_triggers (
    project_id     TEXT NOT NULL,
    trigger_id     TEXT NOT NULL,
    task_id        TEXT NOT NULL,
    revision       INTEGER NOT NULL,
    task_revision  INTEGER NOT NULL,
    enabled        BOOLEAN NOT NULL,
    state          TEXT NOT NULL CHECK (state IN (
        'active', 'disabled', 'paused', 'stale', 'damaged', 'unsupported', 'removed')),
    resumes        BOOLEAN NOT NULL,
    event          TEXT,
    next_at_ms     BIGINT,
    settled_ms     BIGINT NOT NULL,
    skip_reason    TEXT,
    skip_first_ms  BIGINT,
    created_at_ms  BIGINT NOT NULL,
    updated_at_ms  BIGINT NOT NULL,
    PRIMARY KEY (project_id, trigger_id),
    FOREIGN KEY (project_id, trigger_id, revision) REFERENCES trigger_revisions,
    FOREIGN KEY (project_id, task_id) REFERENCES tasks,
    CHECK (enabled OR state NOT IN ('active', 'stale')),
    CHECK (updated_at_ms >= created_at_ms)
) WITHOUT ROWID;
INSERT INTO new_triggers SELECT * FROM triggers;
DROP TABLE triggers;
ALTER TABLE new_triggers RENAME TO triggers;
CREATE INDEX triggers_due ON triggers (next_at_ms) WHERE state = 'active';
CREATE INDEX triggers_of_task ON triggers (project_id, task_id);
CREATE INDEX triggers_awaiting ON triggers (project_id, event) WHERE event IS NOT NULL;
CREATE INDEX triggers_stopped ON triggers (project_id, state, task_id)
    WHERE state = 'stale' OR state = 'damaged' OR state = 'unsupported';
CREATE INDEX triggers_parked ON triggers (project_id, trigger_id)
    WHERE state = 'damaged' OR state = 'unsupported';

CREATE TABLE new_skips (
    project_id    TEXT NOT NULL,
    trigger_id    TEXT NOT NULL,
    task_id       TEXT NOT NULL,
    first_ms      BIGINT NOT NULL,
    last_ms       BIGINT NOT NULL,
    reason        TEXT NOT NULL CHECK (reason IN (
        'missed', 'overlap', 'backlog', 'superseded', 'restored', 'damaged', 'unsupported',
        'blackout', 'overflow')),
    behind_run_id BIGINT,
    daemon_down   BOOLEAN NOT NULL,
    PRIMARY KEY (project_id, trigger_id, first_ms),
    FOREIGN KEY (project_id, trigger_id) REFERENCES triggers,
    CHECK (last_ms >= first_ms)
) WITHOUT ROWID;
INSERT INTO new_skips SELECT * FROM skips;
DROP TABLE skips;
ALTER TABLE new_skips RENAME TO skips;
CREATE INDEX skips_by_age ON skips (last_ms);
