\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit

-- A library that is loaded already stays, whatever has been installed since.
LOAD 'MODULE_PATHNAME';
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'pg_scram.track_logins') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'an older pg_scram library is still loaded',
            HINT = 'Restart the server if pg_scram is in shared_preload_libraries, or else reconnect.';
    END IF;
END
$$;

-- Access through pg_hba

CREATE TYPE scram.hba_route AS (role_name text, object text, rule text, method text, outcome text);
COMMENT ON TYPE scram.hba_route IS 'a pg_hba line that a role can reach, and what it does to the role';

CREATE FUNCTION scram.hba_access(roles text[] DEFAULT NULL)
RETURNS SETOF scram.hba_route VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_hba_access';
COMMENT ON FUNCTION scram.hba_access IS 'each LOGIN role with the pg_hba lines that it can reach';

CREATE VIEW scram.hba_access AS SELECT * FROM scram.hba_access();
COMMENT ON VIEW scram.hba_access IS 'the rows of scram.hba_access()';

-- The login record

CREATE TYPE scram.login_way AS (
    role_name text, database text, address inet, transport text, method text, application_name text,
    logins bigint, failures bigint, hangups bigint,
    first_login timestamptz, last_login timestamptz, last_failure timestamptz
);
COMMENT ON TYPE scram.login_way IS 'one way in which a role has logged in, or tried to';

CREATE TYPE scram.role_activity AS (
    role_name text, last_login timestamptz, last_method text, last_failure timestamptz,
    recent_failures bigint, sessions int, password_changed timestamptz, watched interval
);
COMMENT ON TYPE scram.role_activity IS 'what this server has seen of a LOGIN role';

CREATE TYPE scram.lockout AS (
    role_name text, database text, address inet, transport text, application_name text,
    logins bigint, last_login timestamptz, object text, reason text, detail text
);
COMMENT ON TYPE scram.lockout IS 'a way of logging in that would fail, or is in doubt';

CREATE FUNCTION scram.logins()
RETURNS SETOF scram.login_way VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_logins';
COMMENT ON FUNCTION scram.logins IS 'each role, database, address, transport and method that was seen';

CREATE VIEW scram.logins AS SELECT * FROM scram.logins();
COMMENT ON VIEW scram.logins IS 'the rows of scram.logins()';

CREATE FUNCTION scram.activity()
RETURNS SETOF scram.role_activity VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_activity';
COMMENT ON FUNCTION scram.activity IS 'when each LOGIN role was last seen, and for how long it was watched';

CREATE VIEW scram.activity AS SELECT * FROM scram.activity();
COMMENT ON VIEW scram.activity IS 'the rows of scram.activity()';

CREATE FUNCTION scram.lockouts(since interval DEFAULT NULL)
RETURNS SETOF scram.lockout VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_lockouts';
COMMENT ON FUNCTION scram.lockouts IS 'the recorded logins that pg_hba on disk and this transaction would refuse';

CREATE FUNCTION scram.reset_logins(role_name text DEFAULT NULL)
RETURNS void VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_reset_logins';
COMMENT ON FUNCTION scram.reset_logins IS 'forgets the logins of one role, or of all';

-- Staying clean

CREATE TYPE scram.accepted_entry AS (
    code text, subject text, reason text, until date, state text, findings int
);
COMMENT ON TYPE scram.accepted_entry IS 'an entry of the accepted file, and what it comes to';

CREATE TYPE scram.check_state AS (code text, state text, findings int, detail text, controls text[]);
COMMENT ON TYPE scram.check_state IS 'a rule of the audit and its verdict';

CREATE FUNCTION scram.accepted()
RETURNS SETOF scram.accepted_entry VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_accepted';
COMMENT ON FUNCTION scram.accepted IS 'the exceptions in pg_scram.accepted_file';

CREATE VIEW scram.accepted AS SELECT * FROM scram.accepted();
COMMENT ON VIEW scram.accepted IS 'the rows of scram.accepted()';

CREATE FUNCTION scram.checks()
RETURNS SETOF scram.check_state VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_checks';
COMMENT ON FUNCTION scram.checks IS 'every check with its state, and what it is evidence for';

CREATE VIEW scram.checks AS SELECT * FROM scram.checks();
COMMENT ON VIEW scram.checks IS 'the rows of scram.checks()';

CREATE FUNCTION scram.gate(severity text DEFAULT 'high', passwords boolean DEFAULT true)
RETURNS void VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_gate';
COMMENT ON FUNCTION scram.gate IS 'fails on any finding of that severity or above, and on what was not checked';

CREATE FUNCTION scram.report_html(passwords boolean DEFAULT false)
RETURNS text VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_report_html';
COMMENT ON FUNCTION scram.report_html IS 'the audit as one page for people';

-- Privileges. What is new goes to nobody, whatever ALTER DEFAULT PRIVILEGES has handed out, and what
-- is old stays as it is.

DO $$
DECLARE
    added CONSTANT pg_catalog.name[] :=
        '{hba_access,logins,activity,lockouts,reset_logins,accepted,checks,gate,report_html}';
    schema CONSTANT pg_catalog.oid := 'scram'::pg_catalog.regnamespace;
    item record;
BEGIN
    FOR item IN
        SELECT DISTINCT object, CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::pg_catalog.regrole::pg_catalog.text END AS grantee
        FROM (
            SELECT 'FUNCTION ' || oid::pg_catalog.regprocedure, proowner, coalesce(proacl, pg_catalog.acldefault('f', proowner))
            FROM pg_catalog.pg_proc
            WHERE pronamespace = schema AND proname = ANY (added) AND probin = 'MODULE_PATHNAME'
            UNION ALL
            SELECT 'TABLE ' || oid::pg_catalog.regclass, relowner, relacl
            FROM pg_catalog.pg_class WHERE relnamespace = schema AND relname = ANY (added)
        ) AS objects (object, owner, grants), pg_catalog.aclexplode(grants) acl
        WHERE acl.grantee <> owner
    LOOP
        EXECUTE 'REVOKE ALL ON ' || item.object || ' FROM ' || item.grantee;
    END LOOP;
END
$$;

GRANT SELECT ON scram.hba_access, scram.logins, scram.activity, scram.accepted, scram.checks TO PUBLIC;
