-- The values that a Run was given or inherited, as JSON. `parameters` has those in force.
ALTER TABLE runs ADD COLUMN given_parameters TEXT;
