\echo Use "CREATE EXTENSION pg_scram" to load this file. \quit

-- These are the objects of 0.1.0. The install script is this file followed by each update script, so a
-- new object is declared only once, in the update script of its version.

-- Whoever can create in schema scram can plant an overload there and collect passwords.
DO $$
DECLARE
    existing pg_catalog.pg_namespace;
    fault pg_catalog.text;
BEGIN
    SELECT * INTO existing FROM pg_catalog.pg_namespace WHERE nspname = 'scram';
    IF NOT FOUND THEN
        CREATE SCHEMA scram;
        RETURN;
    END IF;

    WITH RECURSIVE creators (oid) AS (
        SELECT existing.nspowner
        UNION
        SELECT grantee FROM pg_catalog.aclexplode(existing.nspacl) WHERE privilege_type = 'CREATE'
        UNION
        SELECT m.member FROM pg_catalog.pg_auth_members m JOIN creators c ON m.roleid = c.oid
    )
    SELECT CASE
        WHEN EXISTS (SELECT oid FROM creators EXCEPT SELECT oid FROM pg_catalog.pg_roles WHERE rolsuper)
            THEN 'a role that is no superuser owns it or may create in it'
        WHEN EXISTS (
            SELECT FROM pg_catalog.pg_depend
            WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass::pg_catalog.oid
                AND refobjid = existing.oid
        ) THEN 'it is not empty'
    END INTO fault;
    IF fault IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot use the existing schema "scram": ' || fault,
            HINT = 'Drop or rename that schema, and create the extension again.';
    END IF;
END
$$;

-- Result types. Columns may be appended, never changed.

CREATE TYPE scram.parsed_secret AS (
    kind text, iterations int, salt bytea, stored_key bytea, server_key bytea, problem text
);
COMMENT ON TYPE scram.parsed_secret IS 'a secret as the server reads it';

CREATE TYPE scram.key_pair AS (scram_client_key text, scram_server_key text);
COMMENT ON TYPE scram.key_pair IS 'the keys that libpq 18 takes in place of a password';

CREATE TYPE scram.password_change AS (status text, verifier text);
COMMENT ON TYPE scram.password_change IS 'what happened to a password, and the verifier in force';

CREATE TYPE scram.new_password AS (password text, verifier text);
COMMENT ON TYPE scram.new_password IS 'a random password and its verifier';

CREATE TYPE scram.role_secret AS (
    role_name text, can_login boolean, is_superuser boolean, kind text, iterations int,
    salt_bytes int, valid_until timestamptz, min_iterations int
);
COMMENT ON TYPE scram.role_secret IS 'a role and the form of its secret';

CREATE TYPE scram.finding AS (
    severity text, code text, role_name text, object text, detail text, fix text, fix_sql text
);
COMMENT ON TYPE scram.finding IS 'one cause for concern, and its fix';

CREATE TYPE scram.count_cost AS (
    iterations int, postgres_ms float8, native_ms float8, logins_per_core_second float8,
    refused_by text[]
);
COMMENT ON TYPE scram.count_cost IS 'what an iteration count costs on this machine';

CREATE TYPE scram.client AS (
    client text, versions text, min_iterations int, max_iterations int, note text, source text
);
COMMENT ON TYPE scram.client IS 'a driver or pooler and the counts that it takes';

-- Verifiers. What holds a password is never IMMUTABLE, which would put results into plans, nor
-- PARALLEL SAFE, as a worker's error would bring the statement into the log.

CREATE FUNCTION scram.verifier(password text, iterations int DEFAULT NULL, salt bytea DEFAULT NULL)
RETURNS text VOLATILE PARALLEL UNSAFE COST 10000
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_verifier';
COMMENT ON FUNCTION scram.verifier IS 'the verifier that the server would store for a password';

CREATE FUNCTION scram.verifier_batch(passwords text[], iterations int DEFAULT NULL)
RETURNS text[] VOLATILE PARALLEL UNSAFE COST 100000
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_verifier_batch';
COMMENT ON FUNCTION scram.verifier_batch IS 'many verifiers at once, each with its own salt';

CREATE FUNCTION scram.verify(password text, secret text, role_name text DEFAULT NULL)
RETURNS boolean STABLE PARALLEL UNSAFE COST 10000
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_verify';
COMMENT ON FUNCTION scram.verify IS 'whether a password matches a secret; false for NULL';

CREATE FUNCTION scram.parse(secret text)
RETURNS SETOF scram.parsed_secret STABLE STRICT PARALLEL UNSAFE ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_parse';
COMMENT ON FUNCTION scram.parse IS 'the parts of a secret, and what is wrong with it';

CREATE FUNCTION scram.client_keys(password text, secret text)
RETURNS SETOF scram.key_pair STABLE PARALLEL UNSAFE COST 10000 ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_client_keys';
COMMENT ON FUNCTION scram.client_keys IS 'keys that log in without a password or a derivation';

CREATE FUNCTION scram.pbkdf2(password bytea, salt bytea, iterations int, length int DEFAULT 32)
RETURNS bytea STABLE STRICT PARALLEL UNSAFE COST 10000
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_pbkdf2';
COMMENT ON FUNCTION scram.pbkdf2 IS 'PBKDF2-HMAC-SHA-256';

CREATE FUNCTION scram.hmac(data bytea, key bytea)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_hmac';
COMMENT ON FUNCTION scram.hmac IS 'HMAC-SHA-256';

-- Roles

CREATE FUNCTION scram.set_password(
    role_name text, password text, iterations int DEFAULT NULL, valid_until timestamptz DEFAULT NULL
)
RETURNS SETOF scram.password_change VOLATILE PARALLEL UNSAFE COST 10000 ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_set_password';
COMMENT ON FUNCTION scram.set_password IS 'sets a role''s password, unless it is in place already';

CREATE FUNCTION scram.rehash(role_name text, password text, iterations int DEFAULT NULL)
RETURNS SETOF scram.password_change VOLATILE PARALLEL UNSAFE COST 10000 ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_rehash';
COMMENT ON FUNCTION scram.rehash IS 'gives a role''s present password a sound verifier';

CREATE FUNCTION scram.set_random_password(
    role_name text, iterations int DEFAULT NULL, valid_until timestamptz DEFAULT NULL
)
RETURNS SETOF scram.new_password VOLATILE PARALLEL UNSAFE COST 10000 ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_set_random_password';
COMMENT ON FUNCTION scram.set_random_password IS 'gives a role a random password, and returns it';

CREATE FUNCTION scram.password_matches(role_name text, password text)
RETURNS boolean VOLATILE PARALLEL UNSAFE COST 10000
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_password_matches';
COMMENT ON FUNCTION scram.password_matches IS 'whether a password is a role''s present one';

-- Audit. Each view selects from a function: one over pg_authid could be updated.

CREATE FUNCTION scram.roles()
RETURNS SETOF scram.role_secret VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_roles';
COMMENT ON FUNCTION scram.roles IS 'every role with the form of its secret, but no key';

CREATE FUNCTION scram.audit(min_iterations int DEFAULT NULL)
RETURNS SETOF scram.finding VOLATILE PARALLEL UNSAFE ROWS 100
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_audit';
COMMENT ON FUNCTION scram.audit IS 'findings on secrets, pg_hba and settings, worst first';

CREATE FUNCTION scram.report(min_iterations int DEFAULT NULL)
RETURNS jsonb VOLATILE PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_report';
COMMENT ON FUNCTION scram.report IS 'the audit as one document, with what passed';

CREATE FUNCTION scram.audit_passwords(
    banned text[] DEFAULT NULL, roles text[] DEFAULT NULL, time_limit interval DEFAULT NULL
)
RETURNS SETOF scram.finding VOLATILE PARALLEL UNSAFE ROWS 100
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_audit_passwords';
COMMENT ON FUNCTION scram.audit_passwords IS 'roles whose password is empty, their name, or banned';

CREATE VIEW scram.roles AS SELECT * FROM scram.roles();
COMMENT ON VIEW scram.roles IS 'the rows of scram.roles()';

CREATE VIEW scram.findings AS SELECT * FROM scram.audit();
COMMENT ON VIEW scram.findings IS 'the rows of scram.audit()';

CREATE VIEW scram.summary AS
SELECT
    severity,
    code,
    count(*) AS findings,
    coalesce(
        (array_agg(coalesce(role_name, object) ORDER BY ordinality)
            FILTER (WHERE coalesce(role_name, object) IS NOT NULL))[1:3],
        '{}'
    ) AS examples
FROM scram.audit() WITH ORDINALITY
GROUP BY severity, code
ORDER BY min(ordinality);
COMMENT ON VIEW scram.summary IS 'the findings counted by severity and code, worst first';

-- Choosing a count

CREATE FUNCTION scram.cost(VARIADIC iterations int[] DEFAULT '{1,1024,4096,15000,100000,600000}')
RETURNS SETOF scram.count_cost VOLATILE STRICT PARALLEL UNSAFE ROWS 6
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_cost';
COMMENT ON FUNCTION scram.cost IS 'what each count costs on this machine, and who refuses it';

CREATE FUNCTION scram.calibrate(target interval DEFAULT '100 ms', ceiling int DEFAULT 100000)
RETURNS int VOLATILE STRICT PARALLEL UNSAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_calibrate';
COMMENT ON FUNCTION scram.calibrate IS 'the count at which a libpq client spends the target time';

CREATE FUNCTION scram.clients()
RETURNS SETOF scram.client STABLE PARALLEL SAFE ROWS 20
LANGUAGE c AS 'MODULE_PATHNAME', 'pg_scram_clients';
COMMENT ON FUNCTION scram.clients IS 'the counts that drivers and poolers take';

CREATE VIEW scram.clients AS SELECT * FROM scram.clients();
COMMENT ON VIEW scram.clients IS 'the rows of scram.clients()';

-- Privileges. First clear whatever ALTER DEFAULT PRIVILEGES has handed out.

DO $$
DECLARE
    grantee pg_catalog.text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::pg_catalog.regrole::pg_catalog.text END
        FROM pg_catalog.pg_default_acl d, pg_catalog.aclexplode(d.defaclacl) acl
        WHERE pg_catalog.pg_get_userbyid(d.defaclrole) = CURRENT_USER AND acl.grantee <> d.defaclrole
    LOOP
        EXECUTE 'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA scram FROM ' || grantee;
        EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA scram FROM ' || grantee;
        EXECUTE 'REVOKE ALL ON SCHEMA scram FROM ' || grantee;
    END LOOP;
END
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA scram FROM PUBLIC;
GRANT USAGE ON SCHEMA scram TO PUBLIC;
GRANT SELECT ON scram.roles, scram.findings, scram.summary, scram.clients TO PUBLIC;
GRANT EXECUTE ON FUNCTION
    scram.verifier, scram.verifier_batch, scram.verify, scram.parse, scram.client_keys, scram.pbkdf2,
    scram.hmac, scram.cost, scram.calibrate, scram.clients
TO PUBLIC;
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
