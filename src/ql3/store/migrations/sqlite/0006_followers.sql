-- When the result of a Run was recorded as final. Its followers fell due then.
ALTER TABLE runs ADD COLUMN concluded_at_ms BIGINT;
