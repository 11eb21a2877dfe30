-- Lists the findings of this cluster and of another one, named east. There, the role monitor needs
-- EXECUTE on scram.audit. All columns of pg_scram's views have built-in types, so they can be imported.
CREATE EXTENSION IF NOT EXISTS postgres_fdw;
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host 'east.example', port '5432', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user 'monitor', password 'its password');
CREATE SCHEMA east;
IMPORT FOREIGN SCHEMA scram FROM SERVER east INTO east;

SELECT 'here' AS cluster, severity, code, role_name FROM scram.findings
UNION ALL
SELECT 'east', severity, code, role_name FROM east.findings;
