\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit

CREATE FUNCTION scram.end_sessions(role_name text)
RETURNS int VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_end_sessions';
COMMENT ON FUNCTION scram.end_sessions IS 'ends the sessions of a role and of its twin on every server, at the commit';

CREATE FUNCTION scram.exchange(offer bytea)
RETURNS bytea VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_exchange';
COMMENT ON FUNCTION scram.exchange IS 'for a standby''s worker, which shares login records with this server';

CREATE TYPE scram.failure AS (
    server text, role_name text, database text, address inet, transport text,
    failures bigint, last_failure timestamptz, reason text, detail text
);
COMMENT ON TYPE scram.failure IS 'a client that has failed to log in';

CREATE FUNCTION scram.failures()
RETURNS SETOF scram.failure VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_failures';
COMMENT ON FUNCTION scram.failures IS 'the clients of every server that have failed to log in, and why';

CREATE VIEW scram.failures AS SELECT * FROM scram.failures();
COMMENT ON VIEW scram.failures IS 'the rows of scram.failures()';

-- Privileges. What is new goes to nobody, whatever ALTER DEFAULT PRIVILEGES has handed out, and what
-- is old stays as it is.

DO $$
DECLARE
    added CONSTANT pg_catalog.name[] := '{end_sessions, exchange, failures}';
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

GRANT SELECT ON scram.failures TO PUBLIC;
-- It checks for REPLICATION itself.
GRANT EXECUTE ON FUNCTION scram.exchange TO PUBLIC;
