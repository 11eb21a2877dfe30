CREATE EXTENSION pg_scram;

SET client_min_messages = error;
SET password_encryption = 'md5';
CREATE ROLE billing LOGIN PASSWORD 'correct horse';
RESET password_encryption;
SELECT scram.verifier('battery staple', 100) AS low, scram.verifier('tr0ub4dor', 600000) AS high \gset
CREATE ROLE deploy SUPERUSER LOGIN PASSWORD :'low';
CREATE ROLE reports LOGIN PASSWORD :'high';
CREATE ROLE webapp LOGIN PASSWORD 'changeme';
RESET client_min_messages;

\set ECHO all
SELECT * FROM scram.summary;
SELECT severity, code, role_name FROM scram.audit_passwords();
SELECT status FROM scram.rehash('billing', 'correct horse', 15000);
SELECT role_name, kind, iterations FROM scram.roles;
