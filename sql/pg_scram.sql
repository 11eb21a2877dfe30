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
