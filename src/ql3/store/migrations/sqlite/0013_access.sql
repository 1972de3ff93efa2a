-- The audit log's last sequence number when the user was last removed from the Project. A Task that
-- was written under their name up to there acts for nobody.
ALTER TABLE bindings ADD COLUMN removed_at_sequence BIGINT NOT NULL DEFAULT 0;

-- Who made a link. It lasts only as long as they could make it again.
ALTER TABLE credentials ADD COLUMN issued_by TEXT;

-- Who created a user, until that user gets a credential other than a link.
ALTER TABLE users ADD COLUMN invited_by TEXT;

-- Release 0.1.0 ended nothing when it removed someone. The rest of this script makes up for that,
-- also where the name has been given a role again.
CREATE TEMPORARY TABLE access_events AS
SELECT sequence, at_ms, operation, project_id, target, user_id
FROM audit
WHERE outcome = 'changed'
    AND operation IN ('user.role', 'user.disable', 'link.issue', 'account.password', 'account.totp');

UPDATE bindings
SET removed_at_sequence = coalesce(
    (
        SELECT max(e.sequence)
        FROM access_events e
        WHERE e.operation = 'user.role' AND e.project_id = bindings.project_id
            AND e.target = bindings.user_id || ' as nobody'
    ),
    0
);

CREATE TEMPORARY TABLE removals AS
SELECT b.project_id, b.user_id, b.role, e.sequence, e.at_ms
FROM bindings b
JOIN access_events e ON e.sequence = b.removed_at_sequence;

-- A user left altogether with a removal unless some Project has kept them since before it. A
-- Project counts as that if it gave them a role earlier, and has not taken it by then.
CREATE TEMPORARY TABLE departures AS
SELECT r.user_id, max(r.sequence) AS sequence, max(r.at_ms) AS at_ms
FROM removals r
WHERE NOT EXISTS (
    SELECT 1
    FROM bindings b
    WHERE b.user_id = r.user_id AND b.project_id <> r.project_id
        AND coalesce(
            (
                SELECT e.target
                FROM access_events e
                WHERE e.operation = 'user.role' AND e.project_id = b.project_id
                    AND substr(e.target, 1, length(b.user_id) + 4) = b.user_id || ' as '
                    AND e.sequence < r.sequence
                ORDER BY e.sequence DESC
                LIMIT 1
            ),
            -- Whoever creates a Project gets their role without such an event.
            CASE WHEN b.version > (
                SELECT count(*)
                FROM access_events e
                WHERE e.operation = 'user.role' AND e.project_id = b.project_id
                    AND substr(e.target, 1, length(b.user_id) + 4) = b.user_id || ' as '
            ) THEN b.user_id || ' as owner' END
        ) <> b.user_id || ' as nobody'
)
GROUP BY r.user_id;

UPDATE credentials
SET issued_by = (
    SELECT max(e.user_id)
    FROM access_events e
    WHERE e.operation = 'link.issue' AND e.target = credentials.user_id
        AND e.at_ms = credentials.created_at_ms
)
WHERE kind = 'link';

UPDATE credentials
SET revoked_at_ms = (
    SELECT r.at_ms
    FROM removals r
    WHERE r.user_id = credentials.user_id AND r.project_id = credentials.project_id
        AND (r.role IS NULL OR r.at_ms >= credentials.created_at_ms)
)
WHERE revoked_at_ms IS NULL;

UPDATE credentials
SET revoked_at_ms = (
    SELECT max(d.at_ms)
    FROM departures d
    WHERE d.user_id IN (credentials.user_id, credentials.issued_by)
        AND (
            d.at_ms >= credentials.created_at_ms
            OR d.user_id NOT IN (SELECT user_id FROM bindings WHERE role IS NOT NULL)
        )
)
WHERE revoked_at_ms IS NULL;

UPDATE credentials
SET revoked_at_ms = (
    SELECT max(e.at_ms)
    FROM access_events e
    JOIN users u ON u.user_id = e.target
    WHERE e.operation = 'user.disable' AND NOT u.enabled
        AND u.user_id IN (credentials.user_id, credentials.issued_by)
)
WHERE revoked_at_ms IS NULL AND kind IN ('session', 'link');

-- A session outlived its user's removal, so a password may even be younger than that.
UPDATE logins
SET password_hash = NULL, key_id = NULL, sealed = NULL
WHERE user_id NOT IN (SELECT user_id FROM bindings WHERE role IS NOT NULL);

UPDATE logins
SET password_hash = NULL
WHERE EXISTS (
    SELECT 1
    FROM departures d
    WHERE d.user_id = logins.user_id AND NOT EXISTS (
        SELECT 1
        FROM access_events e
        WHERE e.operation = 'account.password' AND e.user_id = d.user_id AND e.sequence > d.sequence
    )
);

UPDATE logins
SET key_id = NULL, sealed = NULL
WHERE EXISTS (
    SELECT 1
    FROM departures d
    WHERE d.user_id = logins.user_id AND NOT EXISTS (
        SELECT 1
        FROM access_events e
        WHERE e.operation = 'account.totp' AND e.user_id = d.user_id AND e.sequence > d.sequence
    )
);

DROP TABLE departures;
DROP TABLE removals;
DROP TABLE access_events;
