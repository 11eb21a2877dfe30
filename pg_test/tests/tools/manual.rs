//! Runs the examples that are written for other programs, and those of the last release's manual.

use pg_test::manual::{blocks_in, example, released_page};
use pg_test::{Cluster, PRELOAD, command, tool};

/// That file of `examples/`, and its forerunner in that page of the last release.
fn present_and_released(file: &str, page: &str) -> [String; 2] {
    let released = blocks_in(&released_page(&format!("docs/{page}")), "yaml").pop().unwrap();
    [example(file), released]
}

/// Runs the tasks twice against the cluster, with these variables.
pub fn run_ansible(cluster: &Cluster, tasks: &str, variables: &str) -> Result<String, String> {
    run_ansible_with(cluster, tasks, variables, &[])
}

fn run_ansible_with(
    cluster: &Cluster,
    tasks: &str,
    variables: &str,
    options: &[&str],
) -> Result<String, String> {
    let tasks = cluster.write("tasks.yml", tasks);
    let play = format!(
        "- hosts: localhost\n  connection: local\n  gather_facts: false\n  vars: {{{variables}}}\n  \
         module_defaults:\n    community.postgresql.postgresql_query: &login {{login_unix_socket: {}, login_port: {}}}\n    \
         community.postgresql.postgresql_user: *login\n  \
         tasks: [{{import_tasks: {tasks}}}, {{import_tasks: {tasks}}}]\n",
        cluster.home().display(),
        cluster.port
    );
    let mut ansible = command(tool("python/bin/ansible-playbook"));
    ansible
        .env("ANSIBLE_HOME", cluster.path("ansible"))
        .env("ANSIBLE_REMOTE_TMP", cluster.path("ansible"));
    pg_test::attempt(ansible.args(options).arg(cluster.write("play.yml", play)))
}

#[test]
fn the_ansible_task_stops_a_pg_hba_that_locks_a_client_out_or_is_broken() {
    present_and_released("ansible/check_pg_hba.yml", "dry-run.md")
        .iter()
        .for_each(|text| assert_checks_pg_hba(text));
}

fn assert_checks_pg_hba(task: &str) {
    let (cluster, _) = pg_test::start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    cluster.write(
        "pg_hba.conf.j2",
        "local all all trust # 100%\nhost all all 127.0.0.0/8 {{ method }}\n",
    );
    let play = |method| run_ansible(&cluster, task, &format!("method: {method}"));
    assert!(play("md5").unwrap().contains("ok=2 "));
    assert!(play("scram-sha-256").unwrap_err().contains("needs_scram"));
    assert!(play("md6").unwrap_err().contains("line 2"));
}

#[test]
fn the_ansible_tasks_report_a_change_once_and_never_show_the_password() {
    present_and_released("ansible/set_password.yml", "recipes.md")
        .iter()
        .for_each(|text| assert_sets_password(text));
}

fn assert_sets_password(tasks: &str) {
    let cluster = Cluster::start(PRELOAD);
    cluster.admin().run("CREATE ROLE app LOGIN");
    let play = |password| run_ansible(&cluster, tasks, &format!("app_password: {password}"));
    for password in ["\"it's 100%\"", "20261225"] {
        let recap = play(password).unwrap();
        assert!(recap.contains("changed=1 "), "{recap}");
        assert!(cluster.logs_in("app", password.trim_matches('"')));
    }
    for mishap in ["DROP ROLE app", "DROP EXTENSION pg_scram"] {
        cluster.admin().run(mishap);
        let printed = play("Marker7").unwrap_err();
        assert!(printed.contains("failed=1") && !printed.contains("Marker7"), "{printed}");
        assert!(!cluster.log().contains("Marker7"));
    }
}

#[test]
fn the_ansible_tasks_do_a_whole_rotation_and_never_show_the_password() {
    present_and_released("ansible/rotate.yml", "rotation.md")
        .iter()
        .for_each(|text| assert_rotates(text));
}

fn assert_rotates(tasks: &str) {
    let (cluster, mut db) = pg_test::start_recording("");
    let application = "import json, psycopg2, sys; login = json.load(open(sys.argv[1])); \
        psycopg2.connect(host='127.0.0.1', port=sys.argv[2], dbname='postgres', user=login['login_name'], password=login['password'])";
    let (file, program) = (cluster.write("secret", ""), cluster.write("app.py", application));
    let python = tool("python/bin/python");
    let variables = format!(
        "secret_file: {file}, restart_app: {} {program} {file} {}",
        python.display(),
        cluster.port
    );
    let play = || run_ansible(&cluster, tasks, &variables);
    assert!(cluster.logs_in("app", "pw"));
    let printed = play().unwrap();
    let login: serde_json::Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let password = login["password"].as_str().unwrap();
    assert!(cluster.logs_in("app", password) && db.secret_of("app_twin").is_empty());
    assert!(!printed.contains(password) && !cluster.log().contains(password));
    db.run("ALTER ROLE app NOLOGIN");
    assert!(play().unwrap_err().contains("it is NOLOGIN"));
}

#[test]
fn the_collectors_queries_give_a_row_for_every_series() {
    present_and_released("sql_exporter.yml", "fleet.md")
        .iter()
        .for_each(|text| assert_collects(text));
}

fn assert_collects(collector: &str) {
    let cluster = Cluster::start(PRELOAD);
    let mut db = cluster.admin();
    db.run("CREATE ROLE monitor LOGIN; GRANT EXECUTE ON FUNCTION scram.audit, scram.checks, scram.activity TO monitor");
    let collector = cluster.write("collector.yml", collector);
    let list = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    let json = pg_test::output(command(tool("python/bin/python")).args(["-c", list, &collector]));
    let collector: serde_json::Value = serde_json::from_str(&json).unwrap();
    let mut monitor = cluster.session("monitor");
    let series = collector["metrics"].as_array().unwrap().iter().map(|metric| {
        let columns =
            ["key_labels", "values"].into_iter().flat_map(|key| metric[key].as_array()).flatten();
        let columns: Vec<&str> = columns.map(|name| name.as_str().unwrap()).collect();
        monitor.rows(&format!(
            "SELECT {} FROM ({}) q",
            columns.join(", "),
            metric["query"].as_str().unwrap()
        ))
    });
    let series: Vec<_> = series.collect();
    assert!(
        series.iter().map(Vec::len).eq([5, scram_core::audit::RULES.len(), 1])
            && series[0].contains(&"critical|0".into()),
        "{series:?}"
    );
}

#[test]
fn ansibles_check_mode_starts_no_rotation() {
    let (cluster, mut db) = pg_test::start_recording("");
    let recap =
        run_ansible_with(&cluster, &example("ansible/rotate.yml"), "", &["--check"]).unwrap();
    assert!(recap.contains("ok=0 ") && db.rows("TABLE scram.rotations").is_empty(), "{recap}");
}
