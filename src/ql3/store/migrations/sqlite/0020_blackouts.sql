-- Each version of each Blackout. Ending or replacing one sets only its last two columns.
CREATE TABLE blackouts (
    project_id TEXT NOT NULL REFERENCES projects,
    name       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    -- Its times, its Tasks and its reason, as JSON.
    terms      TEXT NOT NULL,
    author     TEXT NOT NULL,
    source     TEXT,
    made_at_ms BIGINT NOT NULL,
    over_at_ms BIGINT NOT NULL,
    ended_by   TEXT,
    PRIMARY KEY (project_id, name, version)
);
CREATE INDEX blackouts_by_end ON blackouts (over_at_ms, project_id);

-- A Blackout has put the Run off for as long as this equals not_before_ms.
ALTER TABLE runs ADD COLUMN held_until_ms BIGINT;

-- A webhook or a job started the Run, so it waits for a Blackout as a start by hand does not.
ALTER TABLE runs ADD COLUMN unattended BOOLEAN NOT NULL DEFAULT FALSE;
