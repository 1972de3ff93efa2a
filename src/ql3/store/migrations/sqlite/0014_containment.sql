-- What contained the job, if its Task asked for the sandbox.
ALTER TABLE attempts ADD COLUMN containment TEXT;
