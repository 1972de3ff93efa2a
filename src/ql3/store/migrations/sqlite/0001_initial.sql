-- The schema of release 0.1.0. Times are milliseconds since 1970.

CREATE TABLE facts (
    name  TEXT NOT NULL PRIMARY KEY,
    value BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE nodes (
    name           TEXT NOT NULL PRIMARY KEY,
    boot           TEXT NOT NULL,
    labels         TEXT NOT NULL,
    concurrency    INTEGER NOT NULL,
    started_at_ms  BIGINT NOT NULL,
    url            TEXT,
    spool          TEXT NOT NULL,
    lease_until_ms BIGINT NOT NULL,
    draining       BOOLEAN NOT NULL
) WITHOUT ROWID;

-- Access

CREATE TABLE projects (
    project_id TEXT NOT NULL PRIMARY KEY,
    name       TEXT NOT NULL,
    archived   BOOLEAN NOT NULL,
    version    INTEGER NOT NULL CHECK (version >= 1)
) WITHOUT ROWID;

CREATE TABLE users (
    user_id       TEXT NOT NULL PRIMARY KEY,
    enabled       BOOLEAN NOT NULL,
    created_at_ms BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE bindings (
    project_id TEXT NOT NULL REFERENCES projects,
    user_id    TEXT NOT NULL REFERENCES users,
    role       TEXT CHECK (role IN ('viewer', 'operator', 'admin', 'owner')),
    version    INTEGER NOT NULL CHECK (version >= 1),
    PRIMARY KEY (project_id, user_id)
) WITHOUT ROWID;

-- Only a cluster fills `wrapped`: the key itself, encrypted under the key that its nodes share.
CREATE TABLE keys (
    key_id        TEXT NOT NULL PRIMARY KEY,
    purpose       TEXT NOT NULL CHECK (purpose IN ('pepper', 'data')),
    state         TEXT NOT NULL
        CHECK (state IN ('active', 'retired', 'destroyed')),
    fingerprint   TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    wrapped       TEXT
) WITHOUT ROWID;
CREATE UNIQUE INDEX keys_active ON keys (purpose) WHERE state = 'active';

CREATE TABLE credentials (
    credential_id TEXT NOT NULL PRIMARY KEY,
    kind          TEXT NOT NULL
        CHECK (kind IN ('console', 'token', 'session', 'link', 'app')),
    name          TEXT NOT NULL,
    user_id       TEXT NOT NULL REFERENCES users,
    assurance     INTEGER NOT NULL CHECK (assurance IN (0, 1, 2)),
    project_id    TEXT REFERENCES projects,
    role          TEXT CHECK (role IN ('viewer', 'operator', 'admin', 'owner')),
    task_id       TEXT,
    scopes        TEXT,
    variables     TEXT,
    pepper_id     TEXT NOT NULL REFERENCES keys,
    verifier      TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    expires_at_ms BIGINT NOT NULL,
    revoked_at_ms BIGINT,
    CHECK (kind NOT IN ('token', 'app') OR assurance < 2),
    CHECK ((kind = 'app') = (scopes IS NOT NULL))
) WITHOUT ROWID;

-- `sealed` is the TOTP secret, and `totp_step` the last one used, since a code works only once.
CREATE TABLE logins (
    user_id       TEXT NOT NULL PRIMARY KEY REFERENCES users,
    password_hash TEXT,
    key_id        TEXT REFERENCES keys,
    sealed        TEXT,
    totp_step     BIGINT NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE lockouts (
    subject  TEXT NOT NULL PRIMARY KEY,
    tries    INTEGER NOT NULL,
    until_ms BIGINT NOT NULL
) WITHOUT ROWID;

-- The row of a change is also its replay record: `identity` stands for the request and its actor.
CREATE TABLE audit (
    sequence        INTEGER PRIMARY KEY AUTOINCREMENT,
    event_id        TEXT NOT NULL UNIQUE,
    request_id      TEXT NOT NULL,
    at_ms           BIGINT NOT NULL,
    operation       TEXT NOT NULL,
    project_id      TEXT NOT NULL,
    target          TEXT,
    user_id         TEXT,
    credential_id   TEXT,
    role            TEXT,
    outcome         TEXT NOT NULL
        CHECK (outcome IN ('changed', 'read', 'denied', 'authentication_rejected')),
    reason          TEXT NOT NULL,
    project_version INTEGER,
    binding_version INTEGER,
    identity        TEXT,
    result          TEXT,
    CHECK ((user_id IS NULL) = (outcome = 'authentication_rejected'))
);
CREATE INDEX audit_expiring ON audit (sequence) WHERE outcome <> 'changed';
CREATE TRIGGER audit_no_update BEFORE update ON audit WHEN (OLD.outcome = 'changed')
BEGIN SELECT RAISE(ABORT, 'audit is immutable'); END;
CREATE TRIGGER audit_no_delete BEFORE delete ON audit WHEN (OLD.outcome = 'changed')
BEGIN SELECT RAISE(ABORT, 'audit is immutable'); END;

-- Definitions. `content` is the exact text that was hashed.

CREATE TABLE task_revisions (
    project_id      TEXT NOT NULL REFERENCES projects,
    task_id         TEXT NOT NULL,
    revision        INTEGER NOT NULL CHECK (revision >= 1),
    content         TEXT NOT NULL,
    content_digest  TEXT NOT NULL CHECK (length(content_digest) = 64),
    mutation_id     TEXT NOT NULL UNIQUE
        REFERENCES audit (event_id) DEFERRABLE INITIALLY DEFERRED,
    occurred_at_ms  BIGINT NOT NULL,
    effective_at_ms BIGINT NOT NULL,
    PRIMARY KEY (project_id, task_id, revision)
);
CREATE TRIGGER task_revisions_no_update BEFORE update ON task_revisions
BEGIN SELECT RAISE(ABORT, 'task_revisions is immutable'); END;
CREATE TRIGGER task_revisions_no_delete BEFORE delete ON task_revisions
BEGIN SELECT RAISE(ABORT, 'task_revisions is immutable'); END;

CREATE TABLE tasks (
    project_id     TEXT NOT NULL,
    task_id        TEXT NOT NULL,
    revision       INTEGER NOT NULL,
    content_digest TEXT NOT NULL,
    name           TEXT NOT NULL,
    labels         TEXT NOT NULL,
    enabled        BOOLEAN NOT NULL,
    archived       BOOLEAN NOT NULL,
    source         TEXT,
    created_at_ms  BIGINT NOT NULL,
    updated_at_ms  BIGINT NOT NULL,
    PRIMARY KEY (project_id, task_id),
    FOREIGN KEY (project_id, task_id, revision) REFERENCES task_revisions,
    CHECK (NOT (enabled AND archived)),
    CHECK (updated_at_ms >= created_at_ms)
) WITHOUT ROWID;

CREATE INDEX tasks_by_state ON tasks (project_id, archived, enabled, task_id);
CREATE INDEX tasks_by_source ON tasks (project_id, source, archived) WHERE source IS NOT NULL;
-- The order of QingLong 2.x's list, backwards, and what paging and searching it read.
-- A line break starts a label.
CREATE INDEX tasks_as_listed ON tasks (archived, project_id, (replace(labels, '
pinned=', '') <> labels), enabled, created_at_ms, length(task_id), task_id, name, labels);

CREATE TABLE trigger_revisions (
    project_id      TEXT NOT NULL,
    trigger_id      TEXT NOT NULL,
    revision        INTEGER NOT NULL CHECK (revision >= 1),
    task_id         TEXT NOT NULL,
    task_revision   INTEGER NOT NULL,
    content         TEXT NOT NULL,
    content_digest  TEXT NOT NULL CHECK (length(content_digest) = 64),
    mutation_id     TEXT NOT NULL UNIQUE
        REFERENCES audit (event_id) DEFERRABLE INITIALLY DEFERRED,
    occurred_at_ms  BIGINT NOT NULL,
    effective_at_ms BIGINT NOT NULL,
    PRIMARY KEY (project_id, trigger_id, revision),
    FOREIGN KEY (project_id, task_id, task_revision) REFERENCES task_revisions
);
CREATE TRIGGER trigger_revisions_no_update BEFORE update ON trigger_revisions
BEGIN SELECT RAISE(ABORT, 'trigger_revisions is immutable'); END;
CREATE TRIGGER trigger_revisions_no_delete BEFORE delete ON trigger_revisions
BEGIN SELECT RAISE(ABORT, 'trigger_revisions is immutable'); END;

-- A Trigger's head and its cursor. `state` keeps idle Triggers out of the due index; the fence
-- does not rely on it.
CREATE TABLE triggers (
    project_id     TEXT NOT NULL,
    trigger_id     TEXT NOT NULL,
    task_id        TEXT NOT NULL,
    revision       INTEGER NOT NULL,
    task_revision  INTEGER NOT NULL,
    enabled        BOOLEAN NOT NULL,
    state          TEXT NOT NULL
        CHECK (state IN ('active', 'disabled', 'paused', 'stale', 'damaged', 'removed')),
    resumes        BOOLEAN NOT NULL,
    event          TEXT,
    next_at_ms     BIGINT,
    settled_ms     BIGINT NOT NULL,
    skip_reason    TEXT,
    skip_first_ms  BIGINT,
    created_at_ms  BIGINT NOT NULL,
    updated_at_ms  BIGINT NOT NULL,
    PRIMARY KEY (project_id, trigger_id),
    FOREIGN KEY (project_id, trigger_id, revision) REFERENCES trigger_revisions,
    FOREIGN KEY (project_id, task_id) REFERENCES tasks,
    CHECK (enabled OR state NOT IN ('active', 'stale')),
    CHECK (updated_at_ms >= created_at_ms)
) WITHOUT ROWID;
CREATE INDEX triggers_due ON triggers (next_at_ms) WHERE state = 'active';
CREATE INDEX triggers_of_task ON triggers (project_id, task_id);
CREATE INDEX triggers_awaiting ON triggers (project_id, event) WHERE event IS NOT NULL;
CREATE INDEX triggers_stopped ON triggers (project_id, state, task_id)
    WHERE state = 'stale' OR state = 'damaged';

-- What was adopted from a crontab or from QingLong 2.x, so that doing it again changes nothing.
CREATE TABLE adoptions (
    project_id TEXT NOT NULL REFERENCES projects,
    item       TEXT NOT NULL,
    source     TEXT NOT NULL,
    digest     TEXT NOT NULL,
    active     BOOLEAN NOT NULL,
    PRIMARY KEY (project_id, item)
) WITHOUT ROWID;

-- Runs

CREATE TABLE runs (
    run_id                 INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id             TEXT NOT NULL,
    task_id                TEXT NOT NULL,
    task_revision          INTEGER NOT NULL,
    task_content_digest    TEXT NOT NULL,
    trigger_id             TEXT,
    trigger_revision       INTEGER,
    trigger_content_digest TEXT,
    scheduled_for_ms       BIGINT,
    started_by             TEXT,
    retry_of               BIGINT,
    created_at_ms          BIGINT NOT NULL,
    not_before_ms          BIGINT NOT NULL,
    exclusive              BOOLEAN NOT NULL,
    node_label             TEXT,
    state                  TEXT NOT NULL DEFAULT 'queued',
    attempt                INTEGER NOT NULL DEFAULT 0,
    failures               INTEGER NOT NULL DEFAULT 0,
    started_at_ms          BIGINT,
    finished_at_ms         BIGINT,
    exit_code              INTEGER,
    stop_reason            TEXT,
    error                  TEXT,
    UNIQUE (project_id, trigger_id, scheduled_for_ms),
    FOREIGN KEY (project_id, task_id, task_revision) REFERENCES task_revisions,
    FOREIGN KEY (project_id, trigger_id, trigger_revision) REFERENCES trigger_revisions,
    -- SQLite builds a temporary index for an IN list on every insert, so these are spelled out.
    CHECK (CASE WHEN finished_at_ms IS NULL
        THEN state = 'queued' OR state = 'running' OR state = 'retry_wait'
        ELSE state = 'succeeded' OR state = 'failed' OR state = 'timed_out'
            OR state = 'cancelled' OR state = 'lost'
    END),
    CHECK ((trigger_id IS NULL) = (scheduled_for_ms IS NULL)),
    CHECK ((trigger_id IS NULL) = (started_by IS NOT NULL))
);
CREATE INDEX runs_of_task ON runs (project_id, task_id, run_id);
CREATE INDEX runs_unfinished ON runs (project_id, task_id) WHERE finished_at_ms IS NULL;
CREATE INDEX runs_waiting ON runs (not_before_ms, run_id)
    WHERE finished_at_ms IS NULL AND state <> 'running';
CREATE INDEX runs_unsuccessful ON runs (state, run_id)
    WHERE state = 'failed' OR state = 'timed_out' OR state = 'cancelled' OR state = 'lost';
CREATE INDEX runs_finished ON runs (finished_at_ms) WHERE finished_at_ms IS NOT NULL;

CREATE TABLE attempts (
    run_id            BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    number            INTEGER NOT NULL CHECK (number >= 1),
    node              TEXT NOT NULL,
    state             TEXT NOT NULL DEFAULT 'running',
    started_at_ms     BIGINT NOT NULL,
    finished_at_ms    BIGINT,
    exit_code         INTEGER,
    error             TEXT,
    cpu_ms            BIGINT,
    peak_memory_bytes BIGINT,
    log_bytes         BIGINT NOT NULL DEFAULT 0,
    log_expired       BOOLEAN NOT NULL DEFAULT FALSE,
    late_state        TEXT,
    late_exit_code    INTEGER,
    origin            TEXT,
    variables         TEXT NOT NULL,
    PRIMARY KEY (run_id, number),
    CHECK ((state = 'running') = (finished_at_ms IS NULL))
) WITHOUT ROWID;
CREATE UNIQUE INDEX attempts_running ON attempts (run_id) WHERE finished_at_ms IS NULL;
CREATE INDEX attempts_logged ON attempts (finished_at_ms) WHERE log_bytes > 0 AND NOT log_expired;

-- A cluster's logs. A chunk is named by the offset just past its last byte.
CREATE TABLE log_chunks (
    run_id     BIGINT NOT NULL,
    number     INTEGER NOT NULL,
    end_offset BIGINT NOT NULL,
    data       BYTEA NOT NULL,
    PRIMARY KEY (run_id, number, end_offset),
    FOREIGN KEY (run_id, number) REFERENCES attempts ON DELETE CASCADE
);

-- The Tasks whose last result was a failure, so that `status` need not look at every Task.
CREATE TABLE failing (
    run_id     BIGINT NOT NULL PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    project_id TEXT NOT NULL,
    task_id    TEXT NOT NULL,
    UNIQUE (project_id, task_id)
) WITHOUT ROWID;

CREATE TABLE skips (
    project_id    TEXT NOT NULL,
    trigger_id    TEXT NOT NULL,
    task_id       TEXT NOT NULL,
    first_ms      BIGINT NOT NULL,
    last_ms       BIGINT NOT NULL,
    reason        TEXT NOT NULL
        CHECK (reason IN ('missed', 'overlap', 'backlog', 'superseded', 'restored', 'damaged')),
    behind_run_id BIGINT,
    daemon_down   BOOLEAN NOT NULL,
    PRIMARY KEY (project_id, trigger_id, first_ms),
    FOREIGN KEY (project_id, trigger_id) REFERENCES triggers,
    CHECK (last_ms >= first_ms)
) WITHOUT ROWID;
CREATE INDEX skips_by_age ON skips (last_ms);

-- Running totals that outlive retention. Each node writes only its own rows.
CREATE TABLE tallies (
    node       TEXT NOT NULL,
    project_id TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      BIGINT NOT NULL,
    PRIMARY KEY (node, project_id, name)
) WITHOUT ROWID;

-- Variables and notifications. `sealed` is encrypted under the key that `key_id` names.

CREATE TABLE variable_versions (
    project_id    TEXT NOT NULL REFERENCES projects,
    name          TEXT NOT NULL,
    version       INTEGER NOT NULL CHECK (version >= 1),
    key_id        TEXT NOT NULL REFERENCES keys,
    sealed        TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (project_id, name, version)
);

-- A deleted Variable keeps its head, so that a version number never means two values.
CREATE TABLE variables (
    project_id TEXT NOT NULL REFERENCES projects,
    name       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    deleted    BOOLEAN NOT NULL,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;

CREATE TABLE channels (
    project_id    TEXT NOT NULL REFERENCES projects,
    name          TEXT NOT NULL,
    service       TEXT NOT NULL,
    key_id        TEXT NOT NULL REFERENCES keys,
    sealed        TEXT NOT NULL,
    failures      INTEGER NOT NULL DEFAULT 0,
    not_before_ms BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, name)
);

-- With a title, `notice` is the text of a job's own message.
CREATE TABLE outbox (
    message_id INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id TEXT NOT NULL,
    channel    TEXT NOT NULL,
    notice     TEXT NOT NULL,
    title      TEXT,
    FOREIGN KEY (project_id, channel) REFERENCES channels ON DELETE CASCADE
);
CREATE INDEX outbox_of_channel ON outbox (project_id, channel, message_id);

-- What each Task was last reported for, so that a lasting problem is not reported at every Run.
CREATE TABLE alerts (
    project_id   TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    topic        TEXT NOT NULL,
    raised_at_ms BIGINT NOT NULL,
    resolved     BOOLEAN NOT NULL,
    PRIMARY KEY (project_id, task_id, topic),
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
) WITHOUT ROWID;
