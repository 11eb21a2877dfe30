# Put this before the task that installs the template.
- name: Check that the new pg_hba locks nobody out
  community.postgresql.postgresql_query:
    login_db: postgres
    query: SELECT server, role_name, address::text, reason FROM scram.dry_run(%s, '30 days') WHERE certain
    positional_args: ["{{ lookup('template', 'pg_hba.conf.j2') }}"]
  register: locked_out
  failed_when: locked_out.failed or locked_out.rowcount > 0
