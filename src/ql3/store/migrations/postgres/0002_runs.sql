-- Runs get a cause, a due time, a parent and parameters. A definition that a daemon does not
-- understand becomes "unsupported".

-- No foreign key: retention may remove a parent before its children.
ALTER TABLE runs RENAME COLUMN retry_of TO parent_run_id;
ALTER TABLE runs
    ADD COLUMN cause       TEXT COLLATE "C",
    ADD COLUMN due_at_ms   BIGINT,
    -- A JSON object, or NULL for none.
    ADD COLUMN parameters  TEXT COLLATE "C",
    -- The template and parameters of `error`, as JSON, from which it can be translated.
    ADD COLUMN error_parts TEXT COLLATE "C",
    -- That a Run has either a Trigger or a user who started it.
    DROP CONSTRAINT runs_check2;

-- The due time is the one that each job was given. A later migration corrects that of a follower.
UPDATE runs r SET
    cause = CASE
        WHEN r.parent_run_id IS NOT NULL THEN 'retry'
        WHEN r.trigger_id IS NULL THEN 'manual'
        WHEN (r.project_id, r.trigger_id, r.trigger_revision) IN (
            SELECT project_id, trigger_id, revision FROM trigger_revisions
            WHERE strpos(content, '"spec":{"schema":"ql3/after@v1"') > 0
        ) THEN 'after'
        ELSE 'schedule'
    END,
    due_at_ms = coalesce(r.scheduled_for_ms, r.created_at_ms);

ALTER TABLE runs
    ALTER COLUMN cause SET NOT NULL,
    ALTER COLUMN due_at_ms SET NOT NULL,
    ADD CONSTRAINT runs_cause_check CHECK (CASE WHEN trigger_id IS NOT NULL
        THEN cause IN ('schedule', 'after')
        ELSE cause IN ('manual', 'retry', 'backfill', 'takeover')
    END);

ALTER TABLE attempts ADD COLUMN error_parts TEXT COLLATE "C";

-- The waiting Runs whose Task revision a node does not understand.
CREATE TABLE declined_runs (
    run_id BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    node   TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, node)
);

ALTER TABLE triggers
    DROP CONSTRAINT triggers_state_check,
    ADD CONSTRAINT triggers_state_check CHECK (state IN (
        'active', 'disabled', 'paused', 'stale', 'damaged', 'unsupported', 'removed'));
DROP INDEX triggers_stopped;
CREATE INDEX triggers_stopped ON triggers (project_id, state, task_id)
    WHERE state = 'stale' OR state = 'damaged' OR state = 'unsupported';
CREATE INDEX triggers_parked ON triggers (project_id, trigger_id)
    WHERE state = 'damaged' OR state = 'unsupported';

ALTER TABLE skips
    DROP CONSTRAINT skips_reason_check,
    ADD CONSTRAINT skips_reason_check CHECK (reason IN (
        'missed', 'overlap', 'backlog', 'superseded', 'restored', 'damaged', 'unsupported',
        'blackout', 'overflow'));
