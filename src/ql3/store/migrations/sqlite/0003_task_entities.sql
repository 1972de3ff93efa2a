-- What release 0.1.0 kept in the shapes of ids, in labels, in environment keys and in the text of
-- commands gets columns, a table and typed config keys. No revision's content changes.

-- The config keys that 0.1.0 left implicit, as a JSON object. Later revisions need none.
ALTER TABLE task_revisions ADD COLUMN supplement TEXT;

ALTER TABLE tasks ADD COLUMN purpose TEXT NOT NULL DEFAULT 'ordinary';
-- A subscription's folder, a package list's manager, or whose trial it is.
ALTER TABLE tasks ADD COLUMN subject TEXT CHECK ((subject IS NULL) = (purpose = 'ordinary'));
ALTER TABLE tasks ADD COLUMN favorite BOOLEAN NOT NULL DEFAULT FALSE;
-- Its id in QingLong 2.x's Open API.
ALTER TABLE tasks ADD COLUMN number BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN from_qinglong BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE triggers ADD COLUMN standalone BOOLEAN NOT NULL DEFAULT TRUE;
ALTER TABLE triggers ADD COLUMN upstream_task_id TEXT;

CREATE TABLE subscription_members (
    project_id     TEXT NOT NULL,
    task_id        TEXT NOT NULL,
    folder         TEXT NOT NULL,
    script         TEXT,
    withdrawn_from TEXT CHECK (withdrawn_from IN ('enabled', 'disabled')),
    PRIMARY KEY (project_id, task_id),
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
) WITHOUT ROWID;
CREATE INDEX members_of_folder ON subscription_members (project_id, folder);

-- Triggers. One that followed its Task's options had the Task's id, a colon and a number as its
-- own. In place of an id of over 120 bytes it had 16 digits of that id's hash.

UPDATE triggers SET standalone = FALSE
WHERE trigger_id GLOB '*[0-9]' AND CASE
    WHEN length(CAST(task_id AS BLOB)) <= 120
    THEN rtrim(trigger_id, '0123456789') = task_id || ':'
    ELSE substr(rtrim(trigger_id, '0123456789'), 17) = ':'
        AND substr(trigger_id, 1, 16) NOT GLOB '*[^0-9a-f]*'
END;

DROP INDEX triggers_awaiting;
UPDATE triggers SET
    event = substr(event, 1, instr(event, ':') - 1),
    upstream_task_id = substr(event, instr(event, ':') + 1)
WHERE instr(event, ':') > 0;
CREATE INDEX triggers_awaiting ON triggers (project_id, upstream_task_id) WHERE event IS NOT NULL;

-- Two tables for the steps below. They leave out a damaged revision that is no JSON.

CREATE TABLE old_configs (
    project_id TEXT,
    task_id    TEXT,
    revision   INTEGER,
    config     TEXT,
    PRIMARY KEY (project_id, task_id, revision)
);
INSERT INTO old_configs
SELECT project_id, task_id, revision, json_extract(CAST(content AS TEXT), '$.spec.config')
FROM task_revisions
WHERE CASE WHEN json_valid(CAST(content AS TEXT))
    THEN json_type(CAST(content AS TEXT), '$.spec.config') = 'object'
        AND json_extract(CAST(content AS TEXT), '$.spec.schema')
            IN ('ql3/command@v1', 'qinglong/command@v1')
END;

CREATE TABLE old_environment (
    project_id TEXT,
    task_id    TEXT,
    revision   INTEGER,
    name       TEXT,
    value      TEXT
);
CREATE INDEX old_environment_by_name ON old_environment (project_id, task_id, revision, name);
INSERT INTO old_environment
SELECT c.project_id, c.task_id, c.revision,
    json_extract(e.value, '$.name'), json_extract(e.value, '$.value')
FROM old_configs c, json_each(c.config, '$.environment') e
WHERE (c.task_id GLOB 'subscription:?*' OR c.task_id GLOB 'packages:*')
    AND CASE WHEN e.type = 'object' THEN json_extract(e.value, '$.kind') = 'public' END;

-- Supplements

DROP TRIGGER IF EXISTS task_revisions_no_update;

-- A job with QingLong's commands could pull if its first two words were `ql repo` or `ql raw`.
WITH commands AS (
    SELECT project_id, task_id, revision, CASE json_extract(config, '$.command.file')
        WHEN '/usr/bin/env' THEN json_extract(config, '$.command.args[0]') || ' '
            || json_extract(config, '$.command.args[1]')
        ELSE json_extract(config, '$.command.command')
    END AS line
    FROM old_configs
    WHERE json_type(config, '$.qinglong') = 'true'
), spaced AS (
    SELECT project_id, task_id, revision,
        ltrim(replace(replace(replace(line, char(9), ' '), char(10), ' '), char(13), ' ')) || ' '
            AS line
    FROM commands
)
UPDATE task_revisions SET supplement = '{"pull":true}'
WHERE (project_id, task_id, revision) IN (
    SELECT project_id, task_id, revision
    FROM spaced
    WHERE line GLOB 'ql *'
        AND (ltrim(substr(line, 3)) GLOB 'repo *' OR ltrim(substr(line, 3)) GLOB 'raw *')
);

-- A subscription had its folder in its id and in `sub_folder`. The id alone did not make one.
WITH settings AS (
    SELECT project_id, task_id, revision,
        max(value) FILTER (WHERE name = 'sub_folder') AS folder,
        coalesce(max(value) FILTER (WHERE name = 'sub_before'), '') AS before_hook,
        coalesce(max(value) FILTER (WHERE name = 'sub_after'), '') AS after_hook,
        coalesce(max(value) FILTER (WHERE name = 'sub_variables'), '*') AS patterns
    FROM old_environment
    GROUP BY project_id, task_id, revision
)
UPDATE task_revisions AS r
SET supplement = json_set(coalesce(r.supplement, '{}'), '$.subscription', json_object(
    'folder', s.folder,
    'before', s.before_hook,
    'after', s.after_hook,
    'variables', json((
        SELECT json_group_array(p.value)
        FROM json_each('[' || replace(json_quote(s.patterns), ' ', '","') || ']') p
        WHERE p.value <> ''
    ))
))
FROM settings s
WHERE (s.project_id, s.task_id, s.revision) = (r.project_id, r.task_id, r.revision)
    AND s.task_id = 'subscription:' || s.folder;

-- A package list had an entry `package_N` for each package, or else at least its command.
WITH lists AS (
    SELECT c.project_id, c.task_id, c.revision, substr(c.task_id, 10) AS manager,
        json_extract(c.config, '$.command.command') AS line,
        (
            SELECT json_group_array(json_object('id', id, 'requirement', requirement))
            FROM (
                SELECT CAST(substr(e.name, 9) AS INTEGER) AS id, e.value AS requirement
                FROM old_environment e
                WHERE (e.project_id, e.task_id, e.revision) = (c.project_id, c.task_id, c.revision)
                    AND e.name GLOB 'package_?*' AND substr(e.name, 9) NOT GLOB '*[^0-9]*'
                    AND length(e.name) <= 23 AND e.value <> ''
                ORDER BY id
            )
        ) AS items
    FROM old_configs c
    WHERE c.task_id IN ('packages:pip', 'packages:npm')
)
UPDATE task_revisions AS r
SET supplement = json_set(coalesce(r.supplement, '{}'), '$.packages', json_object(
    'manager', l.manager,
    'items', json(l.items)
))
FROM lists l
WHERE (l.project_id, l.task_id, l.revision) = (r.project_id, r.task_id, r.revision)
    AND (l.items <> '[]' OR instr(l.line, 'ql install ' || l.manager) > 0);

CREATE TRIGGER task_revisions_no_update BEFORE update ON task_revisions
BEGIN SELECT RAISE(ABORT, 'task_revisions is immutable'); END;

-- Purposes. Where the current revision cannot be read, the id is all there is to go by.

UPDATE tasks AS t SET purpose = found.purpose, subject = substr(t.task_id, instr(t.task_id, ':') + 1)
FROM (
    SELECT h.project_id, h.task_id, CASE
        WHEN h.task_id GLOB 'subscription:?*'
            AND (c.config IS NULL OR json_type(r.supplement, '$.subscription') IS NOT NULL)
        THEN 'subscription'
        WHEN h.task_id IN ('packages:pip', 'packages:npm')
            AND (c.config IS NULL OR json_type(r.supplement, '$.packages') IS NOT NULL)
        THEN 'packages'
        WHEN h.task_id GLOB 'trial:?*' AND (c.config IS NULL
            OR json_extract(c.config, '$.notify') = 'never'
                AND json_extract(c.config, '$.overlap') = 'replace'
                AND json_extract(c.config, '$.timeoutMs') = 600000)
        THEN 'trial'
    END AS purpose
    FROM tasks h
    JOIN task_revisions r USING (project_id, task_id, revision)
    LEFT JOIN old_configs c USING (project_id, task_id, revision)
) AS found
WHERE (found.project_id, found.task_id) = (t.project_id, t.task_id) AND found.purpose IS NOT NULL;

-- An importer states these Tasks in other options than it did, which is no change in the source.
UPDATE adoptions SET digest = ''
WHERE (project_id, item) IN (
    SELECT project_id, 'task ' || task_id FROM tasks WHERE purpose <> 'ordinary'
);

-- Numbers, as 0.1.0 showed them, and pins

DROP INDEX tasks_as_listed;

UPDATE tasks AS t SET
    favorite = instr(t.labels, char(10) || 'pinned=true' || char(10)) > 0,
    number = 1000000 + coalesce((
        SELECT a.sequence
        FROM task_revisions r
        JOIN audit a ON a.event_id = r.mutation_id
        WHERE r.project_id = t.project_id AND r.task_id = t.task_id AND r.revision = 1
    ), 0);

UPDATE tasks SET number = CAST(substr(task_id, 13) AS INTEGER), from_qinglong = TRUE
WHERE task_id = 'legacy-cron:' || CAST(substr(task_id, 13) AS INTEGER)
    AND task_id GLOB 'legacy-cron:[0-9]*' AND length(task_id) <= 27;

UPDATE tasks AS t SET number = CAST(e.value AS INTEGER), from_qinglong = TRUE
FROM old_environment e
WHERE (e.project_id, e.task_id, e.revision) = (t.project_id, t.task_id, t.revision)
    AND t.purpose = 'subscription' AND e.name = 'ID'
    AND length(e.value) BETWEEN 1 AND 15 AND e.value NOT GLOB '*[^0-9]*';

-- The highest number that was given out.
INSERT INTO facts (name, value)
SELECT 'task_number', coalesce(max(max(number), 1000000), 1000000) FROM tasks;

CREATE UNIQUE INDEX tasks_by_subject ON tasks (project_id, purpose, subject)
    WHERE subject IS NOT NULL;
CREATE INDEX tasks_by_number ON tasks (project_id, number);
CREATE INDEX tasks_from_qinglong ON tasks (project_id, task_id) WHERE from_qinglong;
-- The order of QingLong 2.x's list, backwards, and what paging and searching it read.
CREATE INDEX tasks_as_listed ON tasks
    (archived, project_id, purpose, favorite, enabled, created_at_ms, length(task_id), task_id, name);

-- Members. Their source was `subscription:FOLDER`, with a suffix if they were withdrawn.

INSERT INTO subscription_members (project_id, task_id, folder, withdrawn_from)
SELECT project_id, task_id,
    CASE
        WHEN source GLOB '* (off) (withdrawn)' THEN substr(source, 14, length(source) - 31)
        WHEN source GLOB '* (withdrawn)' THEN substr(source, 14, length(source) - 25)
        ELSE substr(source, 14)
    END,
    CASE
        WHEN source GLOB '* (off) (withdrawn)' THEN 'disabled'
        WHEN source GLOB '* (withdrawn)' THEN 'enabled'
    END
FROM tasks
WHERE source GLOB 'subscription:?*';
UPDATE tasks SET source = NULL WHERE source GLOB 'subscription:?*';

-- A member's script was the first of the second to fourth words of its first command that had a
-- script's ending. `scan` splits the command as a shell does, a character in each row. `quote` is
-- the open quotation mark or backslash. char(unicode()) mends bytes that are no UTF-8.
WITH RECURSIVE scan (project_id, task_id, letter, rest, quote, word, position) AS (
    SELECT m.project_id, m.task_id, ' ', json_extract(c.config, '$.command.command') || ' ',
        '', '', 0
    FROM subscription_members m
    JOIN old_configs c ON c.project_id = m.project_id AND c.task_id = m.task_id AND c.revision = 1
    UNION ALL
    SELECT project_id, task_id, char(unicode(rest)), substr(rest, 2),
        CASE
            WHEN quote = '' AND letter IN ('''', '"', '\') THEN letter
            WHEN quote IN (letter, '\') THEN ''
            ELSE quote
        END,
        CASE
            WHEN quote = '' AND letter <= ' ' THEN ''
            WHEN quote = '' AND letter IN ('''', '"', '\') THEN word
            WHEN quote = letter AND letter <> '\' THEN word
            ELSE word || letter
        END,
        CASE WHEN quote = '' AND letter <= ' ' AND word <> '' THEN position + 1 ELSE position END
    FROM scan
    WHERE rest <> '' AND position <= 3
), words AS (
    SELECT project_id, task_id, position, rtrim(word, ';') AS word
    FROM scan
    WHERE quote = '' AND letter <= ' ' AND position BETWEEN 1 AND 3
), scripts AS (
    SELECT project_id, task_id, word,
        row_number() OVER (PARTITION BY project_id, task_id ORDER BY position) AS place
    FROM words
    WHERE word GLOB '*.js' OR word GLOB '*.mjs' OR word GLOB '*.py' OR word GLOB '*.pyc'
        OR word GLOB '*.ts' OR word GLOB '*.sh'
)
UPDATE subscription_members AS m SET script = CASE
    WHEN s.word GLOB '/ql/data/scripts/*' THEN substr(s.word, 18)
    WHEN s.word GLOB '/ql/scripts/*' THEN substr(s.word, 13)
    WHEN s.word GLOB './*' OR s.word GLOB '$dir_scripts/*' OR s.word GLOB '${dir_scripts}/*'
    THEN substr(s.word, instr(s.word, '/') + 1)
    ELSE s.word
END
FROM scripts s
WHERE (s.project_id, s.task_id) = (m.project_id, m.task_id) AND s.place = 1;

DROP TABLE old_environment;
DROP TABLE old_configs;
