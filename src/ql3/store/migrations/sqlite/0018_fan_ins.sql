-- The Tasks that each afterAll Trigger names. They count while its head has the event 'all'.
CREATE TABLE fan_in_upstreams (
    project_id       TEXT NOT NULL,
    trigger_id       TEXT NOT NULL,
    position         INTEGER NOT NULL,
    upstream_task_id TEXT NOT NULL,
    PRIMARY KEY (project_id, trigger_id, position),
    FOREIGN KEY (project_id, trigger_id) REFERENCES triggers ON DELETE CASCADE
);
CREATE INDEX fan_ins_of_upstream ON fan_in_upstreams (project_id, upstream_task_id);

-- The due times for which all of those Tasks have succeeded, while more work is under way.
CREATE TABLE fan_in_holds (
    project_id TEXT NOT NULL,
    task_id    TEXT NOT NULL,
    due_at_ms  BIGINT NOT NULL,
    trigger_id TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id, due_at_ms, trigger_id),
    FOREIGN KEY (project_id, trigger_id) REFERENCES triggers ON DELETE CASCADE
);
