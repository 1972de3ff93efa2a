-- The folders among the scripts that each Task uses, unless it is archived. `power` is its job's,
-- and `author_power` that of whoever chose what it runs.
CREATE TABLE folder_uses (
    project_id   TEXT COLLATE "C" NOT NULL,
    task_id      TEXT COLLATE "C" NOT NULL,
    folder       TEXT COLLATE "C" NOT NULL,
    power        INTEGER NOT NULL,
    author_power INTEGER NOT NULL,
    PRIMARY KEY (project_id, task_id, folder),
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
);
CREATE INDEX folder_uses_by_power ON folder_uses (project_id, folder, power, author_power, task_id);

-- Stored QingLong jobs enter the sandbox by a supplement, which takes reading their commands.
-- This fact stands until they have it.
INSERT INTO facts (name, value)
SELECT 'sandbox_pending', 1
WHERE EXISTS (SELECT 1 FROM task_revisions);
