-- Everything that users can depend on, a line each. The owner's own privileges are left out.
LOAD 'pg_scram';
CREATE OR REPLACE FUNCTION pg_temp.grants(acl aclitem[], owner oid) RETURNS text RETURN coalesce((
    SELECT string_agg(privilege_type || ' to ' || coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), ', '
        ORDER BY grantee::regrole::text, privilege_type)
    FROM aclexplode(acl) WHERE grantee <> owner
), 'none');

SELECT line FROM (
    SELECT format(
        E'function %s(%s)\n  returns %s\n  volatility %s, parallel %s, strict %s, definer %s, cost %s, symbol %s\n  grants: %s\n  comment: %s',
        proname, pg_get_function_arguments(oid), pg_get_function_result(oid), provolatile, proparallel,
        proisstrict, prosecdef, procost, prosrc,
        pg_temp.grants(coalesce(proacl, acldefault('f', proowner)), proowner), obj_description(oid, 'pg_proc'))
    FROM pg_proc WHERE pronamespace = 'scram'::regnamespace
    UNION ALL
    SELECT format(
        E'%s %s (%s)\n  grants: %s\n  comment: %s',
        CASE relkind WHEN 'v' THEN 'view' WHEN 'c' THEN 'type' ELSE 'relation' END, relname,
        (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = pg_class.oid),
        pg_temp.grants(relacl, relowner), coalesce(obj_description(oid, 'pg_class'), obj_description(reltype, 'pg_type')))
    FROM pg_class WHERE relnamespace = 'scram'::regnamespace
    UNION ALL
    SELECT format(E'schema %s\n  grants: %s', nspname, pg_temp.grants(nspacl, nspowner))
    FROM pg_namespace WHERE nspname = 'scram'
    UNION ALL
    SELECT format('setting %s %s %s, default %L, context %s', name, vartype,
        coalesce(enumvals::text, min_val || '..' || max_val, 'any'), boot_val, context)
    FROM pg_settings WHERE name LIKE 'pg\_scram.%'
) AS surface (line)
ORDER BY line COLLATE "C";
