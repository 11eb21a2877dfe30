# A whole rotation. secret_file is the file that the application reads, and restart_app is the command that makes it
# reconnect.
- name: Rotate the password of app
  when: not ansible_check_mode
  block:
    - name: Start a rotation of app
      community.postgresql.postgresql_query:
        login_db: postgres
        query: SELECT login_name, password FROM scram.start_rotation('app')
      register: started
      failed_when: false  # no_log would hide the cause
      no_log: true

    - name: Stop if that failed
      ansible.builtin.assert:
        that: started.query_result is defined
        fail_msg: "{{ started.msg | default('') }}"
        quiet: true

    - name: Give the application its new login
      ansible.builtin.copy:
        dest: "{{ secret_file }}"
        content: "{{ started.query_result[0] | to_json }}"
        mode: "0600"
      no_log: true

    - name: Restart the application
      ansible.builtin.command: "{{ restart_app }}"

    - name: Finish when every client has moved
      community.postgresql.postgresql_query:
        login_db: postgres
        query: SELECT scram.finish_rotation('app')
      register: finished
      until: finished is succeeded
      retries: 60
      delay: 10
