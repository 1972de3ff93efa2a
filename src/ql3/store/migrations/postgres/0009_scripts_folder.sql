-- Every path that the deployment's folder or its scripts are known to have had.
CREATE TABLE deployment_paths (
    path TEXT COLLATE "C" NOT NULL PRIMARY KEY
);

-- Release 0.1.0 stored the path of the scripts in Tasks. Those revisions need a supplement, which
-- takes the settings and the files to work out. This fact stands until they have it.
INSERT INTO facts (name, value)
SELECT 'scripts_paths_pending', 1
WHERE EXISTS (SELECT 1 FROM task_revisions);
