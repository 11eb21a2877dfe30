\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit

-- 0.4.0 has the same SQL objects as 0.3.0.
