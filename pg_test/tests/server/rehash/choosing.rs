//! Rehash at login leaves health checks alone, and asks over plain TCP only where it is told to.

use pg_test::recording::carry;
use pg_test::rehash::{
    client, is_asked, is_asked_at_work, learned, leave, start, start_for_all, state,
};
use pg_test::{Cluster, Login, NONE, password_message, signal, wait_until};

fn set(cluster: &Cluster, settings: &str) {
    cluster.configure(settings);
    cluster.reload();
}

#[test]
fn under_all_or_a_group_a_client_is_asked_once_it_has_been_known_for_two_minutes() {
    for setting in ["all", "+apps"] {
        let (cluster, mut db) =
            start_for_all(&format!("pg_scram.rehash_at_login = '{setting}, named'"));
        db.md5_role("named", "pw");
        db.run("CREATE ROLE apps ROLE app");
        assert!(is_asked(&cluster, &client("named", 1)));
        assert_eq!(state(&mut db, "named"), "ready");

        assert!(!is_asked_at_work(&cluster, &client("app", 1)));
        assert!(learned(&mut db, "app", "state, detail").ends_with("known for two minutes."));
        cluster.let_time_pass(60);
        assert!(!is_asked_at_work(&cluster, &client("app", 1)));
        cluster.let_time_pass(60);
        assert!(!is_asked_at_work(&cluster, &client("app", 2)));
        assert!(is_asked_at_work(&cluster, &client("app", 1)));
        assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|2|1");
    }
}

#[test]
fn a_new_address_in_a_known_network_is_asked_at_once() {
    let (cluster, _) = start_for_all("pg_scram.client_networks = '127.0.0.0/24'");
    assert!(!is_asked_at_work(&cluster, &client("app", 1)));
    cluster.let_time_pass(120);
    assert!(is_asked_at_work(&cluster, &client("app", 2)));
}

#[test]
fn an_empty_session_holds_its_role_for_an_hour_also_across_a_restart() {
    let (cluster, _) = start_for_all("");
    let [check, application] = [1, 2].map(|host| client("app", host));
    assert!(!is_asked(&cluster, &check) && !is_asked_at_work(&cluster, &application));
    cluster.stop();
    cluster.let_time_pass(3000);
    cluster.launch("");
    let mut db = cluster.admin();
    assert!(!is_asked_at_work(&cluster, &application));
    let row = learned(&mut db, "app", "state, detail");
    assert!(
        row.starts_with("held|A client looks like a health check") && row.contains("127.0.0.1 "),
        "{row}"
    );

    // A check that has paused is not asked when it comes back.
    cluster.let_time_pass(7200);
    assert_eq!(state(&mut db, "app"), "waiting");
    assert!(!is_asked_at_work(&cluster, &check) && !is_asked(&cluster, &check));
    assert_eq!(state(&mut db, "app"), "held");

    cluster.let_time_pass(3600);
    assert!(!is_asked_at_work(&cluster, &application));
    cluster.let_time_pass(120);
    assert!(is_asked_at_work(&cluster, &application));
    set(&cluster, "pg_scram.rehash_at_login = 'all, app'");
    assert!(is_asked(&cluster, &check));
    assert_eq!(state(&mut db, "app"), "ready");
}

#[test]
fn only_a_short_session_by_password_that_its_client_ends_is_empty() {
    let (cluster, mut db) = start_for_all("");
    let idle = client("app", 1).begin(&cluster);
    cluster.let_time_pass(1);
    idle.close();
    let mut ended = client("app", 2).begin(&cluster);
    let pid = db.value("SELECT pid FROM pg_stat_activity WHERE client_addr = '127.0.0.2'");
    signal(&pid, "TERM").unwrap();
    assert_eq!(ended.reply(b"").state, "57P01");
    ended.close();
    let mut extended = client("app", 3).begin(&cluster);
    extended.send(&[(b'P', b"\0SELECT\0\0\0".into()), (b'S', Vec::new())]);
    extended.replies();
    extended.close();
    assert!(!Login::new("app", "wrong").at(&cluster).is_in);
    cluster.set_hba("local all app trust");
    assert!(Login::new("app", "").via("socket").at(&cluster).is_in);
    assert_eq!(state(&mut db, "app"), "waiting");
}

#[test]
fn a_known_client_is_watched_again_after_a_time_without_tracking() {
    let (cluster, mut db) = start_for_all("");
    assert!(!is_asked_at_work(&cluster, &client("app", 1)));
    cluster.let_time_pass(120);
    set(&cluster, "pg_scram.track_logins = off");
    assert!(!is_asked_at_work(&cluster, &client("app", 1)));
    assert!(learned(&mut db, "app", "detail").contains("track_logins is off"));
    set(&cluster, "pg_scram.track_logins = on");
    assert!(!is_asked_at_work(&cluster, &client("app", 1)));
    cluster.let_time_pass(120);
    assert!(is_asked_at_work(&cluster, &client("app", 1)));
}

#[test]
fn the_primary_knows_the_health_check_of_a_standby() {
    let (primary, mut db) = start("pg_scram.rehash_at_login = all");
    let standby = primary.standby();
    assert!(!is_asked(&standby, &client("app", 1)));
    carry(&standby, &primary);
    let row = learned(&mut db, "app", "state, detail");
    assert!(row.starts_with("held|") && row.contains(&format!(":{}.", standby.port)), "{row}");
}

#[test]
fn a_minus_leaves_a_role_or_a_group_out() {
    let (cluster, mut db) =
        start("pg_scram.rehash_at_login = '-app, all, app, member, other, -+checks, -gone'");
    ["member", "other"].iter().for_each(|role| db.md5_role(role, "pw"));
    db.run("CREATE ROLE checks ROLE member");
    assert_eq!(db.rows("SELECT role_name FROM scram.learned"), ["other"]);
    assert_eq!(
        ["app", "member", "other"].map(|role| is_asked(&cluster, &client(role, 1))),
        [false, false, true]
    );
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'rehash_at_login'")
            .ends_with("not roles: gone.")
    );
}

#[test]
fn plain_tcp_is_asked_only_from_the_listed_networks() {
    let (cluster, mut db) = start("pg_scram.rehash_plain_networks = '127.0.1.0/24, 127.0.2.7/32'");
    db.fails("ALTER SYSTEM SET pg_scram.rehash_plain_networks = '127.0.0.1/8'", "22023");
    db.fails("SET pg_scram.rehash_plain_networks = '0.0.0.0/0'", "55P02");
    let plain = |address| Login::new("app", "pw").via(address);
    assert!(is_asked(&cluster, &plain("127.0.1.9")) && is_asked(&cluster, &plain("127.0.2.7")));
    assert_eq!(state(&mut db, "app"), "ready");
    assert!(!is_asked(&cluster, &plain("127.0.2.8")));
    assert!(
        learned(&mut db, "app", "detail")
            .contains("rehash_plain_networks has its address: 127.0.2.8")
    );
    let detail = db.value("SELECT detail FROM scram.findings WHERE code = 'rehash_at_login'");
    assert!(
        detail.ends_with("rehash_plain_networks lists them: 127.0.1.0/24, 127.0.2.7/32."),
        "{detail}"
    );
    set(&cluster, "pg_scram.rehash_at_login = ''");
    assert!(!is_asked(&cluster, &plain("127.0.1.10")));
    assert_eq!(db.findings("rehash_at_login"), NONE);
}

#[test]
fn a_wrong_answer_is_overruled_by_the_same_program_once_its_old_sessions_have_ended() {
    let (cluster, mut db) = start("");
    let pooler = client("app", 1);
    let answer_wrongly = || {
        let mut session = pooler.begin(&cluster);
        assert!(
            session.answer.was_asked_again && session.reply(&password_message("a secret")).is_in
        );
        session
    };
    answer_wrongly().close();
    let session = answer_wrongly();
    assert!(is_asked(&cluster, &pooler));
    session.close();
    assert!(!is_asked(&cluster, &pooler.clone().with("application_name", "psql")));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "held|1|1");
    assert_eq!(cluster.own_log().iter().filter(|line| line.contains("the client from")).count(), 1);

    assert!(is_asked(&cluster, &pooler));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|1|1");
    answer_wrongly().close();
    assert_eq!(state(&mut db, "app"), "held");
}

#[test]
fn a_role_that_has_declined_loses_no_login_on_another_server() {
    let (primary, mut db) = start("");
    let standby = primary.standby();
    leave(&primary, &client("app", 1));
    carry(&primary, &standby);
    // An answer that is withdrawn counts for nothing, so this changes no state.
    let would_be_asked = || client("app", 2).to(Some("missing")).at(&standby).was_asked_again;
    wait_until("the standby asks no more", || !would_be_asked());
    standby.stop();
    standby.launch("");
    wait_until("it knows that after a restart", || !would_be_asked());
    db.run("SELECT scram.ask_again('app')");
    carry(&primary, &standby);
    wait_until("the standby asks again", would_be_asked);
}
