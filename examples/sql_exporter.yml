# A collector file for sql_exporter. Every severity and every code always has a row, so a series falls to 0 and does
# not vanish. The role needs EXECUTE on scram.audit and scram.checks. The last metric also needs it on scram.activity,
# and the login record.
collector_name: pg_scram
min_interval: 5m
metrics:
  - metric_name: pg_scram_findings
    type: gauge
    help: Findings by severity.
    key_labels: [severity]
    values: [findings]
    query: |
      SELECT severity, count(code) AS findings
      FROM unnest(ARRAY['critical', 'high', 'medium', 'low', 'info']) AS severity
      LEFT JOIN scram.findings USING (severity)
      GROUP BY severity
  - metric_name: pg_scram_check_failing
    type: gauge
    help: 1 if a check has failed, or could not be made.
    key_labels: [code]
    values: [failing]
    query: |
      SELECT code, (state IN ('failed', 'not_checked'))::int AS failing FROM scram.checks
  - metric_name: pg_scram_md5_roles
    type: gauge
    help: Roles with an md5 secret whose last login was by md5.
    values: [roles]
    query: |
      SELECT count(*) AS roles FROM scram.activity WHERE last_method = 'md5'
