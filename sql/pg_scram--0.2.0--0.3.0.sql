\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit

-- A library that is loaded already stays, whatever has been installed since.
LOAD 'MODULE_PATHNAME';
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'pg_scram.rehash_at_login') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'an older pg_scram library is still loaded',
            HINT = 'Restart the server if pg_scram is in shared_preload_libraries, or else reconnect.';
    END IF;
END
$$;

-- Rehash at login

CREATE TYPE scram.learned_role AS (
    role_name text, state text, detail text, clients int, answered int, learned_at timestamptz
);
COMMENT ON TYPE scram.learned_role IS 'how far rehash at login has come with a weak role';

CREATE TYPE scram.learned_rehash AS (role_name text, status text, detail text);
COMMENT ON TYPE scram.learned_rehash IS 'what became of a verifier that was learned at login';

CREATE FUNCTION scram.learned()
RETURNS SETOF scram.learned_role VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_learned';
COMMENT ON FUNCTION scram.learned IS 'each weak LOGIN role that pg_scram.rehash_at_login names, and its state';

CREATE VIEW scram.learned AS SELECT * FROM scram.learned();
COMMENT ON VIEW scram.learned IS 'the rows of scram.learned()';

CREATE FUNCTION scram.rehash_learned(role_name text DEFAULT NULL, ticket text DEFAULT NULL)
RETURNS SETOF scram.learned_rehash VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_rehash_learned';
COMMENT ON FUNCTION scram.rehash_learned IS 'stores the learned verifier of one role, or of all that are ready';

CREATE FUNCTION scram.learned_ticket(role_name text)
RETURNS text VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_learned_ticket';
COMMENT ON FUNCTION scram.learned_ticket IS 'a learned verifier, encrypted for scram.rehash_learned() on the primary';

CREATE FUNCTION scram.ask_again(role_name text)
RETURNS void VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_ask_again';
COMMENT ON FUNCTION scram.ask_again IS 'forgets the answers of a role''s clients, and that one of them left';

-- Privileges. What is new goes to nobody, whatever ALTER DEFAULT PRIVILEGES has handed out, and what
-- is old stays as it is.

DO $$
DECLARE
    added CONSTANT pg_catalog.name[] := '{learned,rehash_learned,learned_ticket,ask_again}';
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

GRANT SELECT ON scram.learned TO PUBLIC;
