\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit

-- Access through pg_hba

CREATE TYPE scram.hba_route AS (role_name text, object text, rule text, method text, outcome text);
COMMENT ON TYPE scram.hba_route IS 'a pg_hba line that a role can reach, and what it does to the role';

CREATE FUNCTION scram.hba_access(roles text[] DEFAULT NULL)
RETURNS SETOF scram.hba_route VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_hba_access';
COMMENT ON FUNCTION scram.hba_access IS 'each LOGIN role with the pg_hba lines that it can reach';

CREATE VIEW scram.hba_access AS SELECT * FROM scram.hba_access();
COMMENT ON VIEW scram.hba_access IS 'the rows of scram.hba_access()';

-- Privileges. What is new goes to nobody, whatever ALTER DEFAULT PRIVILEGES has handed out, and what
-- is old stays as it is.

DO $$
DECLARE
    added CONSTANT pg_catalog.name[] := '{hba_access}';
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

GRANT SELECT ON scram.hba_access TO PUBLIC;
