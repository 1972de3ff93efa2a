-- The stretches in which a daemon could not work. Only the newest are kept.
CREATE TABLE outages (
    node        TEXT COLLATE "C" NOT NULL,
    began_ms    BIGINT NOT NULL,
    ended_ms    BIGINT NOT NULL,
    cause       TEXT COLLATE "C" NOT NULL,
    error       TEXT COLLATE "C",
    start_known BOOLEAN NOT NULL,
    PRIMARY KEY (began_ms, node)
);

-- The end of the last Outage that each Project's channels were told of.
CREATE TABLE outage_reports (
    project_id TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES projects,
    until_ms   BIGINT NOT NULL
);

-- The duties that are failing on a cluster's nodes, for the other nodes to show.
CREATE TABLE troubles (
    node     TEXT COLLATE "C" NOT NULL,
    duty     TEXT COLLATE "C" NOT NULL,
    cause    TEXT COLLATE "C" NOT NULL,
    error    TEXT COLLATE "C" NOT NULL,
    since_ms BIGINT NOT NULL,
    blocks   BOOLEAN NOT NULL,
    PRIMARY KEY (node, duty)
);
