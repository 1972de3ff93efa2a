-- The stretches in which a daemon could not work. Only the newest are kept.
CREATE TABLE outages (
    node        TEXT NOT NULL,
    began_ms    BIGINT NOT NULL,
    ended_ms    BIGINT NOT NULL,
    cause       TEXT NOT NULL,
    error       TEXT,
    start_known BOOLEAN NOT NULL,
    PRIMARY KEY (began_ms, node)
) WITHOUT ROWID;

-- The end of the last Outage that each Project's channels were told of.
CREATE TABLE outage_reports (
    project_id TEXT NOT NULL PRIMARY KEY REFERENCES projects,
    until_ms   BIGINT NOT NULL
) WITHOUT ROWID;

-- The duties that are failing on a cluster's nodes, for the other nodes to show.
CREATE TABLE troubles (
    node     TEXT NOT NULL,
    duty     TEXT NOT NULL,
    cause    TEXT NOT NULL,
    error    TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    blocks   BOOLEAN NOT NULL,
    PRIMARY KEY (node, duty)
) WITHOUT ROWID;
