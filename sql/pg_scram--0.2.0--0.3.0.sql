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

-- One login record for the cluster

CREATE TYPE scram.imported_server AS (server text, clients int, skipped int);
COMMENT ON TYPE scram.imported_server IS 'how many clients of one server an import took and skipped';

CREATE TYPE scram.recorded_server AS (
    server text, is_local boolean, is_primary boolean, as_of timestamptz, watched interval, clients int
);
COMMENT ON TYPE scram.recorded_server IS 'a server whose login record is here';

CREATE TYPE scram.cluster_login AS (
    server text, role_name text, database text, address inet, transport text, method text,
    application_name text, logins bigint, failures bigint, hangups bigint,
    first_login timestamptz, last_login timestamptz, last_failure timestamptz
);
COMMENT ON TYPE scram.cluster_login IS 'a client of one of the cluster''s servers';

CREATE FUNCTION scram.export_logins()
RETURNS jsonb VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_export_logins';
COMMENT ON FUNCTION scram.export_logins IS 'this server''s login record and its imports, for scram.import_logins() on another';

CREATE FUNCTION scram.import_logins(logins jsonb)
RETURNS SETOF scram.imported_server VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_import_logins';
COMMENT ON FUNCTION scram.import_logins IS 'keeps the newest login record of each server in an export';

CREATE FUNCTION scram.servers()
RETURNS SETOF scram.recorded_server VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_servers';
COMMENT ON FUNCTION scram.servers IS 'this server, and each one whose login record it has imported';

CREATE VIEW scram.servers AS SELECT * FROM scram.servers();
COMMENT ON VIEW scram.servers IS 'the rows of scram.servers()';

CREATE FUNCTION scram.cluster_logins()
RETURNS SETOF scram.cluster_login VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_cluster_logins';
COMMENT ON FUNCTION scram.cluster_logins IS 'the clients of every server whose login record is here';

CREATE VIEW scram.cluster_logins AS SELECT * FROM scram.cluster_logins();
COMMENT ON VIEW scram.cluster_logins IS 'the rows of scram.cluster_logins()';

-- The dry run of a change, and the use of pg_hba's lines

CREATE TYPE scram.broken_client AS (
    server text, role_name text, database text, address inet, transport text, application_name text,
    logins bigint, last_login timestamptz, object text, reason text, detail text, certain boolean
);
COMMENT ON TYPE scram.broken_client IS 'a client that a change would break, or might';

CREATE TYPE scram.hba_line AS (
    object text, rule text, state text, clients int, logins bigint, last_login timestamptz
);
COMMENT ON TYPE scram.hba_line IS 'a line of pg_hba, and the clients that it takes';

CREATE FUNCTION scram.dry_run(hba text DEFAULT NULL, since interval DEFAULT NULL)
RETURNS SETOF scram.broken_client VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_dry_run';
COMMENT ON FUNCTION scram.dry_run IS 'the clients of every server that a candidate pg_hba and this transaction would break';

CREATE FUNCTION scram.hba_lines(since interval DEFAULT NULL)
RETURNS SETOF scram.hba_line VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_hba_lines';
COMMENT ON FUNCTION scram.hba_lines IS 'each line of pg_hba, and whether it is used, unused or unreachable';

CREATE VIEW scram.hba_lines AS SELECT * FROM scram.hba_lines();
COMMENT ON VIEW scram.hba_lines IS 'the rows of scram.hba_lines()';

-- Rotation with overlap

CREATE TYPE scram.new_login AS (login_name text, password text, verifier text);
COMMENT ON TYPE scram.new_login IS 'the login that a role''s clients are to move to, and its password';

CREATE TYPE scram.rotation AS (
    role_name text, old_login text, new_login text, started timestamptz, state text,
    old_clients int, old_sessions int, detail text
);
COMMENT ON TYPE scram.rotation IS 'an open rotation, and how far its clients have moved';

CREATE FUNCTION scram.start_rotation(role_name text, iterations int DEFAULT NULL)
RETURNS SETOF scram.new_login VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_start_rotation';
COMMENT ON FUNCTION scram.start_rotation IS 'gives a role a second login with a new password, while the old one keeps working';

CREATE FUNCTION scram.rotations()
RETURNS SETOF scram.rotation VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_rotations';
COMMENT ON FUNCTION scram.rotations IS 'each open rotation, and whether it can be finished';

CREATE VIEW scram.rotations AS SELECT * FROM scram.rotations();
COMMENT ON VIEW scram.rotations IS 'the rows of scram.rotations()';

CREATE FUNCTION scram.finish_rotation(role_name text, force boolean DEFAULT false)
RETURNS void VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_finish_rotation';
COMMENT ON FUNCTION scram.finish_rotation IS 'removes the old login''s password, once every client has moved';

CREATE FUNCTION scram.cancel_rotation(role_name text)
RETURNS void VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_cancel_rotation';
COMMENT ON FUNCTION scram.cancel_rotation IS 'removes the new login''s password';

-- Privileges. What is new goes to nobody, whatever ALTER DEFAULT PRIVILEGES has handed out, and what
-- is old stays as it is.

DO $$
DECLARE
    added CONSTANT pg_catalog.name[] := '{learned, rehash_learned, learned_ticket, ask_again,
        export_logins, import_logins, servers, cluster_logins, dry_run, hba_lines,
        start_rotation, rotations, finish_rotation, cancel_rotation}';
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

GRANT SELECT ON scram.learned, scram.servers, scram.cluster_logins, scram.hba_lines, scram.rotations TO PUBLIC;
