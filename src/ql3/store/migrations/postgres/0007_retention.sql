-- Retention is fair between Tasks, and a log that is not whole says why.

-- `retention` is 'protected' or 'spare', or NULL until retention has reviewed the finished Run.
-- `log_space` is what the logs of all its Attempts took then, in whole disk blocks.
ALTER TABLE runs ADD COLUMN retention TEXT COLLATE "C";
ALTER TABLE runs ADD COLUMN log_space BIGINT NOT NULL DEFAULT 0;

-- No search for something to remove passes over protected Runs.
DROP INDEX runs_finished;
DROP INDEX attempts_logged;
CREATE INDEX runs_unreviewed ON runs (run_id)
    WHERE finished_at_ms IS NOT NULL AND retention IS NULL;
CREATE INDEX runs_protected ON runs (project_id, task_id) WHERE retention = 'protected';
CREATE INDEX runs_spare ON runs (finished_at_ms) WHERE retention = 'spare';
CREATE INDEX runs_spare_logged ON runs (finished_at_ms) WHERE retention = 'spare' AND log_space > 0;
CREATE INDEX runs_logged_of_task ON runs (project_id, task_id, run_id) WHERE log_space > 0;

-- Why a log was removed. It is NULL for those that release 0.1.0 removed.
ALTER TABLE attempts ADD COLUMN log_removal TEXT COLLATE "C";
-- How much of the job's output could not be written.
ALTER TABLE attempts ADD COLUMN log_dropped_bytes BIGINT NOT NULL DEFAULT 0;

-- Set on a Skip that outlived its age as its Trigger's newest.
ALTER TABLE skips ADD COLUMN protected BOOLEAN NOT NULL DEFAULT FALSE;
DROP INDEX skips_by_age;
CREATE INDEX skips_by_age ON skips (last_ms) WHERE NOT protected;

-- What each Task's reviewed Runs take. Before `history_from_ms`, its history has gaps.
-- It has no foreign key, so that one row whose Task is lost cannot stop all retention.
CREATE TABLE task_usage (
    project_id      TEXT COLLATE "C" NOT NULL,
    task_id         TEXT COLLATE "C" NOT NULL,
    runs            BIGINT NOT NULL DEFAULT 0,
    spare_runs      BIGINT NOT NULL DEFAULT 0,
    log_space       BIGINT NOT NULL DEFAULT 0,
    spare_log_space BIGINT NOT NULL DEFAULT 0,
    history_from_ms BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, task_id)
);
CREATE INDEX usage_by_spare_runs ON task_usage (spare_runs) WHERE spare_runs > 0;
CREATE INDEX usage_by_log_space ON task_usage (log_space) WHERE log_space > 0;
CREATE INDEX usage_by_spare_log_space ON task_usage (spare_log_space) WHERE spare_log_space > 0;

-- The sums over all Tasks.
CREATE TABLE total_usage (
    name  TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    value BIGINT NOT NULL
);
