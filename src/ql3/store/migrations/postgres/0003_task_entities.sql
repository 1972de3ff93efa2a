-- What release 0.1.0 kept in the shapes of ids, in labels, in environment keys and in the text of
-- commands gets columns, a table and typed config keys. No revision's content changes.

-- The config keys that 0.1.0 left implicit, as a JSON object. Later revisions need none.
ALTER TABLE task_revisions ADD COLUMN supplement TEXT COLLATE "C";

ALTER TABLE tasks
    ADD COLUMN purpose       TEXT COLLATE "C" NOT NULL DEFAULT 'ordinary',
    -- A subscription's folder, a package list's manager, or whose trial it is.
    ADD COLUMN subject       TEXT COLLATE "C",
    ADD COLUMN favorite      BOOLEAN NOT NULL DEFAULT FALSE,
    -- Its id in QingLong 2.x's Open API.
    ADD COLUMN number        BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN from_qinglong BOOLEAN NOT NULL DEFAULT FALSE,
    ADD CONSTRAINT tasks_subject_check CHECK ((subject IS NULL) = (purpose = 'ordinary'));

ALTER TABLE triggers
    ADD COLUMN standalone       BOOLEAN NOT NULL DEFAULT TRUE,
    ADD COLUMN upstream_task_id TEXT COLLATE "C";

CREATE TABLE subscription_members (
    project_id     TEXT COLLATE "C" NOT NULL,
    task_id        TEXT COLLATE "C" NOT NULL,
    folder         TEXT COLLATE "C" NOT NULL,
    script         TEXT COLLATE "C",
    withdrawn_from TEXT COLLATE "C" CHECK (withdrawn_from IN ('enabled', 'disabled')),
    PRIMARY KEY (project_id, task_id),
    FOREIGN KEY (project_id, task_id) REFERENCES tasks
);
CREATE INDEX members_of_folder ON subscription_members (project_id, folder);

-- Triggers. One that followed its Task's options had the Task's id, a colon and a number as its
-- own. In place of an id of over 120 bytes it had 16 digits of that id's hash.

UPDATE triggers SET standalone = FALSE
WHERE trigger_id ~ ':[0-9]+$' AND CASE
    WHEN octet_length(task_id) <= 120 THEN rtrim(trigger_id, '0123456789') = task_id || ':'
    ELSE trigger_id ~ '^[0-9a-f]{16}:[0-9]+$'
END;

DROP INDEX triggers_awaiting;
UPDATE triggers SET
    event = split_part(event, ':', 1),
    upstream_task_id = substr(event, strpos(event, ':') + 1)
WHERE strpos(event, ':') > 0;
CREATE INDEX triggers_awaiting ON triggers (project_id, upstream_task_id) WHERE event IS NOT NULL;

-- Two tables for the steps below. They leave out a damaged revision that is no JSON.

CREATE FUNCTION old_spec(content TEXT) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN CAST(content AS jsonb) -> 'spec';
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE TABLE old_configs AS
SELECT project_id, task_id, revision, spec -> 'config' AS config
FROM task_revisions, old_spec(content) AS spec
WHERE jsonb_typeof(spec -> 'config') = 'object'
    AND spec ->> 'schema' IN ('ql3/command@v1', 'qinglong/command@v1');
ALTER TABLE old_configs ADD PRIMARY KEY (project_id, task_id, revision);

CREATE TABLE old_environment AS
SELECT project_id, task_id, revision, entry ->> 'name' AS name, entry ->> 'value' AS value
FROM old_configs, jsonb_path_query(config, '$.environment[*]') AS entry
WHERE task_id ~ '^(subscription|packages):.' AND entry ->> 'kind' = 'public';
CREATE INDEX old_environment_by_name ON old_environment (project_id, task_id, revision, name);
ANALYZE old_configs, old_environment;

-- Supplements

ALTER TABLE task_revisions DISABLE TRIGGER USER;

-- A job with QingLong's commands could pull if its first two words were `ql repo` or `ql raw`.
UPDATE task_revisions r SET supplement = '{"pull":true}'
FROM old_configs c
WHERE (c.project_id, c.task_id, c.revision) = (r.project_id, r.task_id, r.revision)
    AND c.config -> 'qinglong' = 'true'
    AND CASE c.config #>> '{command,file}'
        WHEN '/usr/bin/env'
        THEN (c.config #>> '{command,args,0}') || ' ' || (c.config #>> '{command,args,1}')
        ELSE c.config #>> '{command,command}'
    END ~ '^[ \t\r\n]*ql[ \t\r\n]+(repo|raw)([ \t\r\n]|$)';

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
UPDATE task_revisions r
SET supplement = jsonb_set(
    CAST(coalesce(r.supplement, '{}') AS jsonb),
    '{subscription}',
    jsonb_build_object(
        'folder', s.folder,
        'before', s.before_hook,
        'after', s.after_hook,
        'variables', array_remove(string_to_array(s.patterns, ' '), '')
    )
)
FROM settings s
WHERE (s.project_id, s.task_id, s.revision) = (r.project_id, r.task_id, r.revision)
    AND s.task_id = 'subscription:' || s.folder;

-- A package list had an entry `package_N` for each package, or else at least its command.
WITH lists AS (
    SELECT c.project_id, c.task_id, c.revision, substr(c.task_id, 10) AS manager,
        c.config #>> '{command,command}' AS line,
        (
            SELECT jsonb_agg(jsonb_build_object('id', id, 'requirement', requirement) ORDER BY id)
            FROM (
                SELECT CAST(substr(e.name, 9) AS BIGINT) AS id, e.value AS requirement
                FROM old_environment e
                WHERE (e.project_id, e.task_id, e.revision) = (c.project_id, c.task_id, c.revision)
                    AND e.name ~ '^package_[0-9]{1,15}$' AND e.value <> ''
            ) AS entries
        ) AS items
    FROM old_configs c
    WHERE c.task_id IN ('packages:pip', 'packages:npm')
)
UPDATE task_revisions r
SET supplement = jsonb_set(
    CAST(coalesce(r.supplement, '{}') AS jsonb),
    '{packages}',
    jsonb_build_object('manager', l.manager, 'items', coalesce(l.items, '[]'))
)
FROM lists l
WHERE (l.project_id, l.task_id, l.revision) = (r.project_id, r.task_id, r.revision)
    AND (l.items IS NOT NULL OR strpos(l.line, 'ql install ' || l.manager) > 0);

-- A table with checks pending cannot be altered.
SET CONSTRAINTS ALL IMMEDIATE;
ALTER TABLE task_revisions ENABLE TRIGGER USER;
SET CONSTRAINTS ALL DEFERRED;

-- Purposes. Where the current revision cannot be read, the id is all there is to go by.

UPDATE tasks t SET purpose = found.purpose, subject = substr(t.task_id, strpos(t.task_id, ':') + 1)
FROM (
    SELECT h.project_id, h.task_id, CASE
        WHEN h.task_id ~ '^subscription:.'
            AND (c.config IS NULL OR CAST(r.supplement AS jsonb) ? 'subscription')
        THEN 'subscription'
        WHEN h.task_id IN ('packages:pip', 'packages:npm')
            AND (c.config IS NULL OR CAST(r.supplement AS jsonb) ? 'packages')
        THEN 'packages'
        WHEN h.task_id ~ '^trial:.' AND (c.config IS NULL
            OR c.config @> '{"notify":"never","overlap":"replace","timeoutMs":600000}')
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

UPDATE tasks t SET
    favorite = strpos(t.labels, E'\npinned=true\n') > 0,
    number = 1000000 + coalesce((
        SELECT a.sequence
        FROM task_revisions r
        JOIN audit a ON a.event_id = r.mutation_id
        WHERE r.project_id = t.project_id AND r.task_id = t.task_id AND r.revision = 1
    ), 0);

UPDATE tasks SET number = CAST(substr(task_id, 13) AS BIGINT), from_qinglong = TRUE
WHERE task_id ~ '^legacy-cron:(0|[1-9][0-9]{0,14})$';

UPDATE tasks t SET number = CAST(e.value AS BIGINT), from_qinglong = TRUE
FROM old_environment e
WHERE (e.project_id, e.task_id, e.revision) = (t.project_id, t.task_id, t.revision)
    AND t.purpose = 'subscription' AND e.name = 'ID' AND e.value ~ '^[0-9]{1,15}$';

-- The highest number that was given out.
INSERT INTO facts (name, value)
SELECT 'task_number', greatest(max(number), 1000000) FROM tasks;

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
    regexp_replace(substr(source, 14), '( \(off\))? \(withdrawn\)$', ''),
    CASE
        WHEN source LIKE '% (off) (withdrawn)' THEN 'disabled'
        WHEN source LIKE '% (withdrawn)' THEN 'enabled'
    END
FROM tasks
WHERE source ~ '^subscription:.';
UPDATE tasks SET source = NULL WHERE source ~ '^subscription:.';

-- A member's script was the first of the second to fourth words of its first command that had a
-- script's ending. `scan` splits the command as a shell does, a character in each row. `quote` is
-- the open quotation mark or backslash.
WITH RECURSIVE scan (project_id, task_id, letter, rest, quote, word, place) AS (
    SELECT m.project_id, m.task_id, CAST(' ' AS TEXT), (c.config #>> '{command,command}') || ' ',
        CAST('' AS TEXT), CAST('' AS TEXT), 0
    FROM subscription_members m
    JOIN old_configs c ON c.project_id = m.project_id AND c.task_id = m.task_id AND c.revision = 1
    UNION ALL
    SELECT project_id, task_id, left(rest, 1), substr(rest, 2),
        CASE
            WHEN quote = '' AND letter IN ('''', '"', '\') THEN letter
            WHEN quote IN (letter, '\') THEN ''
            ELSE quote
        END,
        CASE
            WHEN quote = '' AND ascii(letter) <= 32 THEN ''
            WHEN quote = '' AND letter IN ('''', '"', '\') THEN word
            WHEN quote = letter AND letter <> '\' THEN word
            ELSE word || letter
        END,
        CASE WHEN quote = '' AND ascii(letter) <= 32 AND word <> '' THEN place + 1 ELSE place END
    FROM scan
    WHERE rest <> '' AND place <= 3
), scripts AS (
    SELECT DISTINCT ON (project_id, task_id) project_id, task_id, rtrim(word, ';') AS word
    FROM scan
    WHERE quote = '' AND ascii(letter) <= 32 AND place BETWEEN 1 AND 3
        AND word ~ '\.(js|mjs|py|pyc|ts|sh);*$'
    ORDER BY project_id, task_id, place
)
UPDATE subscription_members m
SET script = regexp_replace(s.word, '^(/ql(/data)?/scripts|\$\{?dir_scripts\}?|\.)/', '')
FROM scripts s
WHERE (s.project_id, s.task_id) = (m.project_id, m.task_id);

DROP TABLE old_environment;
DROP TABLE old_configs;
DROP FUNCTION old_spec;
