# Sets a password, reports a change only if there was one, and keeps the password out of Ansible's output.
- name: Set the password of app
  community.postgresql.postgresql_query:
    login_db: postgres
    query: SELECT status FROM scram.set_password(%s, %s::text)
    positional_args: [app, "{{ app_password }}"]
  register: result
  changed_when: result.query_result is defined and result.query_result[0].status != 'unchanged'
  failed_when: false  # the module's own error quotes the password, in spite of no_log
  no_log: true

- name: Stop if that failed
  ansible.builtin.assert:
    that: result.query_result is defined
    fail_msg: The password of app was not set. The server's log says why.
    quiet: true
