CREATE EXTENSION pg_scram;

SET client_min_messages = error;
SET password_encryption = 'md5';
CREATE ROLE billing LOGIN PASSWORD 'correct horse';
CREATE ROLE intern LOGIN PASSWORD 'long gone';
RESET password_encryption;
SELECT scram.verifier('battery staple', 100) AS low \gset
CREATE ROLE deploy SUPERUSER LOGIN PASSWORD :'low';
CREATE ROLE webapp LOGIN PASSWORD 'changeme';
