-- A Run of a Task's new revision takes over from one that waits. No column has a foreign key,
-- since retention may remove either Run first.

-- The Run that carries on this one's work.
ALTER TABLE runs ADD COLUMN taken_over_by BIGINT;
-- For a takeover: the Trigger that asked for the work, and the Run that has its last failure.
ALTER TABLE runs ADD COLUMN inherited_trigger_id TEXT COLLATE "C";
ALTER TABLE runs ADD COLUMN failed_run_id BIGINT;
