-- A node promises a time by which its jobs that must not overlap are gone.

ALTER TABLE nodes ADD COLUMN fence_until_ms BIGINT NOT NULL DEFAULT 0;
-- Release 0.1.0 did not record its settings. This is its default lease and kill grace.
ALTER TABLE nodes ADD COLUMN overrun_ms BIGINT NOT NULL DEFAULT 35000;

-- The supervisors of release 0.1.0 outlive the upgrade, and know of no such promise.
ALTER TABLE attempts ADD COLUMN ignores_fence BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE attempts SET ignores_fence = TRUE WHERE finished_at_ms IS NULL;
