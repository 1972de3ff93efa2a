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

-- Format 1 gave a follower's Run the time of its firing as its due time, so every due time of its
-- upstream would look unfollowed. Its parent was not recorded: it is the last upstream Run that had
-- ended in the awaited way. Where history has lost that Run, the time stays.
CREATE TEMPORARY TABLE awaited AS
SELECT project_id, trigger_id, revision,
    substr(config, 1, 7) = 'success' AS wants_success,
    substr(config, 20, strpos(substr(config, 20) || '"}', '"}') - 1) AS task_id
FROM (
    SELECT project_id, trigger_id, revision,
        substr(content, strpos(content, '"ql3/after@v1","config":{"on":"') + 31) AS config
    FROM trigger_revisions
    WHERE strpos(content, '"ql3/after@v1","config":{"on":"') > 0
) followers;

CREATE TEMPORARY TABLE upstream_ends AS
SELECT project_id, task_id, state = 'succeeded' AS is_success, finished_at_ms, run_id
FROM runs
WHERE finished_at_ms IS NOT NULL AND state <> 'cancelled'
    AND (project_id, task_id) IN (SELECT project_id, task_id FROM awaited);
CREATE INDEX upstream_ends_in_order
    ON upstream_ends (project_id, task_id, is_success, finished_at_ms, run_id);
ANALYZE upstream_ends;

CREATE TEMPORARY TABLE parents AS
SELECT r.run_id, (
    SELECT e.run_id FROM upstream_ends e
    WHERE e.project_id = a.project_id AND e.task_id = a.task_id AND e.is_success = a.wants_success
        AND e.finished_at_ms <= r.scheduled_for_ms AND e.run_id < r.run_id
    ORDER BY e.finished_at_ms DESC, e.run_id DESC LIMIT 1
) AS parent_id
FROM runs r
JOIN awaited a
    ON a.project_id = r.project_id AND a.trigger_id = r.trigger_id
        AND a.revision = r.trigger_revision;
CREATE INDEX parents_by_parent ON parents (parent_id);
CREATE INDEX parents_by_run ON parents (run_id);
ANALYZE parents;

CREATE TEMPORARY TABLE inherited AS
WITH RECURSIVE descent (run_id, due_at_ms) AS (
    SELECT p.run_id, r.due_at_ms
    FROM parents p JOIN runs r ON r.run_id = p.parent_id
    WHERE NOT EXISTS (SELECT 1 FROM parents above
        WHERE above.run_id = p.parent_id AND above.parent_id IS NOT NULL)
    UNION ALL
    SELECT p.run_id, d.due_at_ms FROM descent d JOIN parents p ON p.parent_id = d.run_id
)
SELECT run_id, due_at_ms FROM descent;
CREATE INDEX inherited_by_run ON inherited (run_id);

UPDATE runs SET
    due_at_ms = (SELECT i.due_at_ms FROM inherited i WHERE i.run_id = runs.run_id),
    parent_run_id = (SELECT p.parent_id FROM parents p WHERE p.run_id = runs.run_id)
WHERE run_id IN (SELECT run_id FROM inherited);

-- Format 1 kept one event, in the cursor. Its parent is found in the same way.
INSERT INTO waiting_events (project_id, trigger_id, fired_at_ms, task_id, due_at_ms)
SELECT t.project_id, t.trigger_id, t.next_at_ms, t.task_id, coalesce((
    SELECT r.due_at_ms FROM upstream_ends e JOIN runs r ON r.run_id = e.run_id
    WHERE e.project_id = t.project_id AND e.task_id = t.upstream_task_id
        AND e.is_success = (t.event = 'success') AND e.finished_at_ms <= t.next_at_ms
    ORDER BY e.finished_at_ms DESC, e.run_id DESC LIMIT 1
), t.next_at_ms)
FROM triggers t
WHERE t.upstream_task_id IS NOT NULL AND t.next_at_ms IS NOT NULL;

DROP TABLE inherited;
DROP TABLE parents;
DROP TABLE upstream_ends;
DROP TABLE awaited;

-- The scan passes over a follower for as long as this Run is in this state.
ALTER TABLE triggers ADD COLUMN behind_run_id BIGINT;
ALTER TABLE triggers ADD COLUMN behind_state TEXT COLLATE "C";

-- The upstream Run that its work follows, as JSON.
ALTER TABLE runs ADD COLUMN followed TEXT COLLATE "C";
