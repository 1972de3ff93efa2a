-- The last missed due time of each Task that has not run since, until a person dismisses it.
CREATE TABLE missed (
    project_id TEXT COLLATE "C" NOT NULL,
    task_id    TEXT COLLATE "C" NOT NULL,
    last_ms    BIGINT NOT NULL,
    PRIMARY KEY (project_id, task_id),
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
);
CREATE INDEX missed_by_age ON missed (project_id, last_ms);

INSERT INTO missed (project_id, task_id, last_ms)
SELECT s.project_id, s.task_id, s.last_ms
FROM (
    SELECT project_id, task_id, max(last_ms) AS last_ms
    FROM skips
    WHERE reason = 'missed'
    GROUP BY project_id, task_id
) s
JOIN tasks t ON t.project_id = s.project_id AND t.task_id = s.task_id
WHERE NOT EXISTS (
    SELECT 1 FROM runs r
    WHERE r.project_id = s.project_id AND r.task_id = s.task_id
        AND r.created_at_ms >= s.last_ms AND r.finished_at_ms IS NOT NULL
);
