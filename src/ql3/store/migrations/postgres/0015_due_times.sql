-- Finds the Runs for a due time. Scheduled Runs are left out: the unique key finds those, so
-- admitting one costs no more for this index.
CREATE INDEX runs_by_due_time ON runs (project_id, task_id, due_at_ms) WHERE cause <> 'schedule';
