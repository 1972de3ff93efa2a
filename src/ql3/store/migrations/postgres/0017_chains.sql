-- The ends of upstream Runs that wait for a follower. Its cursor is the time of the oldest.
CREATE TABLE waiting_events (
    project_id  TEXT COLLATE "C" NOT NULL,
    trigger_id  TEXT COLLATE "C" NOT NULL,
    fired_at_ms BIGINT NOT NULL,
    task_id     TEXT COLLATE "C" NOT NULL,
    due_at_ms   BIGINT NOT NULL,
    backfill_id BIGINT,
    -- The parent, as JSON, since retention may remove that Run first.
    followed    TEXT COLLATE "C",
    PRIMARY KEY (project_id, trigger_id, fired_at_ms),
    FOREIGN KEY (project_id, trigger_id) REFERENCES triggers
);

-- Format 1 kept one event, in the cursor, and did not record its parent.
INSERT INTO waiting_events (project_id, trigger_id, fired_at_ms, task_id, due_at_ms)
SELECT project_id, trigger_id, next_at_ms, task_id, next_at_ms
FROM triggers
WHERE upstream_task_id IS NOT NULL AND next_at_ms IS NOT NULL;

-- The scan passes over a follower for as long as this Run is in this state.
ALTER TABLE triggers ADD COLUMN behind_run_id BIGINT;
ALTER TABLE triggers ADD COLUMN behind_state TEXT COLLATE "C";

-- The upstream Run that its work follows, as JSON.
ALTER TABLE runs ADD COLUMN followed TEXT COLLATE "C";
