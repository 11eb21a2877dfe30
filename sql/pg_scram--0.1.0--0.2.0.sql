\echo Use "ALTER EXTENSION pg_scram UPDATE" to load this file. \quit
