-- What lists search and sort by, with case folded. Python fills them, since neither database
-- folds case as the other does.
ALTER TABLE tasks ADD COLUMN folded_name TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN folded_id TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN folded_tags TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN folded_labels TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN folded_command TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN folded_schedules TEXT COLLATE "C" NOT NULL DEFAULT '';

CREATE INDEX tasks_pinned ON tasks (project_id, task_id) WHERE favorite;
CREATE INDEX tasks_by_name ON tasks (project_id, folded_name, task_id);
