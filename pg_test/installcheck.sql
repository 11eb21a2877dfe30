CREATE EXTENSION pg_scram;
SET client_min_messages = error;
SET password_encryption = 'md5';
CREATE ROLE billing LOGIN PASSWORD 'correct horse';
RESET password_encryption;
SET installcheck.version = :'version';

DO $$
DECLARE
    version text := current_setting('installcheck.version');
BEGIN
    ASSERT version = (SELECT extversion FROM pg_extension WHERE extname = 'pg_scram'),
        'another version is installed';
    ASSERT (SELECT path FROM pg_extension_update_paths('pg_scram') WHERE source = '0.1.0' AND target = version) IS NOT NULL,
        'the upgrade script is missing';
    ASSERT scram.verifier('pencil', 4096, decode('W22ZaJ0SNY7soEsUEjb6gQ==', 'base64'))
        LIKE '%:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=', 'the example of RFC 7677 differs';
    ASSERT (SELECT role_name FROM scram.findings WHERE code = 'md5_secret') = 'billing';
    ASSERT (SELECT status FROM scram.rehash('billing', 'correct horse', 15000)) = 'rehashed';
    ASSERT scram.report()->'passed' ? 'md5_secret';
END
$$;
