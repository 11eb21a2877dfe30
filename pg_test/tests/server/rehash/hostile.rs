//! Rehash at login with clients that leave, stall or send nonsense, and where a password could leak.

use std::fs;
use std::sync::Barrier;

use pg_test::rehash::{
    MARKER, client, dump_memory, files_with_marker, is_asked, learned, leave, marker_password,
    md5_secret, name_each_role, rehash, start, state,
};
use pg_test::{Answer, Cluster, Login, NONE, password_message, recorded, signal, wait_until};

const MARKS: &str = "data/pg_stat/pg_scram.asked";

fn marks(cluster: &Cluster) -> Vec<std::path::PathBuf> {
    fs::read_dir(cluster.path(MARKS)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Fifty clients of `app` log in at once, and each leaves if it is asked. Returns how many did.
fn lost_logins(cluster: &Cluster) -> usize {
    let barrier = Barrier::new(50);
    let log_in = |host| {
        barrier.wait();
        let answer = client("app", host).begin(cluster).close();
        assert!(answer.is_in != answer.was_asked_again, "{}", answer.message);
        answer.was_asked_again
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (1..=50).map(|host| scope.spawn(move || log_in(host))).collect();
        clients.into_iter().map(|client| usize::from(client.join().unwrap())).sum()
    })
}

#[test]
fn a_role_loses_one_login_under_fifty_clients_and_across_restarts_and_crashes() {
    let (cluster, mut db) = start("fsync = on");
    assert_eq!(lost_logins(&cluster), 1);
    let declined = learned(&mut db, "app", "state, detail");
    assert!(
        declined.starts_with("declined|A client left without answering: 127.0.0."),
        "{declined}"
    );
    assert_eq!(recorded(&mut db, "sum(logins), sum(failures), sum(hangups)"), ["49|0|1"]);
    for stop in [Cluster::stop, Cluster::stop_immediately] {
        stop(&cluster);
        cluster.launch("");
        assert_eq!(learned(&mut cluster.admin(), "app", "state, detail"), declined);
        assert_eq!(lost_logins(&cluster), 0);
    }

    // The server crashes while a client is being asked, so it never sees that client leave.
    cluster.admin().run("SELECT scram.ask_again('app')");
    assert_eq!(marks(&cluster).len(), 0);
    let asked = client("app", 1).begin(&cluster);
    assert!(asked.answer.was_asked_again);
    let starts = || cluster.log().matches("ready to accept connections").count();
    let before = starts();
    signal(
        &cluster.admin().value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"),
        "KILL",
    )
    .unwrap();
    wait_until("the server has restarted", || starts() > before);
    assert_eq!(cluster.take_log().matches("terminated by signal").count(), 1);
    assert_eq!((state(&mut cluster.admin(), "app"), lost_logins(&cluster)), ("declined".into(), 0));

    // A mark that has lost its content still counts.
    cluster.stop();
    fs::write(&marks(&cluster)[0], "").unwrap();
    cluster.launch("");
    let mut db = cluster.admin();
    assert!(learned(&mut db, "app", "detail").starts_with("A client left without answering. "));
    db.run("DROP ROLE app");
    assert_eq!(marks(&cluster).len(), 0);
}

#[test]
fn nobody_is_asked_unless_the_marks_can_be_written_and_were_read() {
    let (cluster, mut db) = start("");
    cluster.write(MARKS, "a file, where the directory belongs");
    assert!(!is_asked(&cluster, &client("app", 1)));
    assert!(cluster.own_log().concat().contains("role \"app\" is not asked: cannot write to"));
    assert_eq!(state(&mut db, "app"), "waiting");
    fs::rename(cluster.path(MARKS), cluster.path("aside")).unwrap();
    assert!(is_asked(&cluster, &client("app", 1)));

    cluster.stop();
    fs::remove_dir(cluster.path(MARKS)).unwrap();
    fs::rename(cluster.path("aside"), cluster.path(MARKS)).unwrap();
    cluster.launch("");
    fs::remove_file(cluster.path(MARKS)).unwrap();
    assert!(!is_asked(&cluster, &client("app", 1)));
    assert!(learned(&mut cluster.admin(), "app", "detail").contains("could not read at its start"));
}

#[test]
fn a_client_that_stalls_holds_up_nobody_and_blocks_its_role_only_until_ask_again() {
    let (cluster, mut db) = start("");
    db.md5_role("other", "pw");
    name_each_role(&cluster);
    let stalled = client("app", 1).begin(&cluster);
    assert!(stalled.answer.was_asked_again);
    assert!(!is_asked(&cluster, &client("app", 2)) && is_asked(&cluster, &client("other", 1)));
    assert!(learned(&mut db, "app", "detail").contains("being asked now: 127.0.0.1"));

    db.run("SELECT scram.ask_again('app')");
    let mut next = client("app", 2).begin(&cluster);
    assert!(next.answer.was_asked_again);
    stalled.close();
    assert_eq!(marks(&cluster).len(), 1);
    assert!(next.reply(&password_message("pw")).is_in);
    assert_eq!((state(&mut db, "app"), marks(&cluster)), ("ready".into(), vec![]));
}

#[test]
fn a_silent_client_loses_two_logins_at_most() {
    let (cluster, mut db) = start("authentication_timeout = 600");
    db.md5_role("restarted", "pw");
    db.md5_role("slow", "pw");
    name_each_role(&cluster);
    let stay_silent = |role| {
        let mut silent = client(role, 1).begin(&cluster);
        assert!(silent.answer.was_asked_again);
        silent.reply(b"");
        assert!(!silent.close().is_in);
    };
    std::thread::scope(|scope| {
        for role in ["app", "restarted", "slow"] {
            scope.spawn(move || stay_silent(role));
        }
    });
    assert!(is_asked(&cluster, &client("slow", 1)));
    assert_eq!(db.rows("SELECT state FROM scram.learned"), ["waiting", "waiting", "ready"]);
    assert!(cluster.own_log().last_chunk::<2>().unwrap()[0].ends_with("within three seconds"));
    stay_silent("app");
    assert_eq!(state(&mut db, "app"), "declined");
    cluster.stop();
    cluster.launch("");
    assert!(!is_asked(&cluster, &client("app", 1)) && !is_asked(&cluster, &client("restarted", 1)));
}

#[test]
fn the_timeout_never_ends_our_own_work() {
    let (cluster, mut db) = start(
        "authentication_timeout = 3\npg_scram.max_iterations = 2000000000\npg_scram.kernel = portable",
    );
    db.md5_role("slow", "pw");
    name_each_role(&cluster);
    // This derivation outlasts the timeout, until the backend is cancelled.
    cluster.configure(
        "pg_scram.min_iterations = 2000000000\nlog_connections = on\nlog_line_prefix = '%e [%p] '",
    );
    cluster.reload();
    let mut slow = client("slow", 1).begin(&cluster);
    let log = cluster.log();
    let line = log.lines().rfind(|line| line.contains("connection received")).unwrap();
    std::thread::scope(|scope| {
        let login = scope.spawn(|| slow.reply(&password_message("pw")).is_in);
        std::thread::sleep(std::time::Duration::from_secs(4));
        signal(line.split(['[', ']']).nth(1).unwrap(), "INT").unwrap();
        assert!(login.join().unwrap());
    });
    assert!(learned(&mut db, "slow", "state, detail").starts_with("waiting|Nothing is learned"));
}

fn has_marker(answer: &Answer) -> bool {
    answer.received.iter().any(|message| String::from_utf8_lossy(message).contains(MARKER))
}

#[test]
fn no_reply_harms_the_server_and_the_password_reaches_no_message_log_or_file() {
    let (cluster, mut db) = start(
        "log_min_messages = debug5\nclient_min_messages = debug5\nlog_connections = on\n\
         log_error_verbosity = verbose\npg_scram.policy = enforce\npg_scram.min_password_length = 1024",
    );
    let password = marker_password();
    db.plant("marked", "LOGIN", &md5_secret(&password, "marked"));
    let whole = password_message(&password);
    let with_length = |length: u32| [b"p", &length.to_be_bytes()[..], &whole[5..]].concat();
    let replies = [
        (whole.clone(), "", "ready"),
        (password_message(""), "", "held"),
        (password_message(&password[1..]), "", "held"),
        (password_message(&format!("{password}{}", "é".repeat(30_000))), "", "held"),
        (password_message(&format!("{password}\0x")), "08P01", "declined"),
        ([b"Q", &whole[1..]].concat(), "08P01", "declined"),
        (with_length(0), "08P01", "declined"),
        (with_length(4), "08P01", "declined"),
        (with_length(100), "08P01", "declined"),
        (with_length(65_541), "08P01", "declined"),
        (with_length(u32::MAX), "08P01", "declined"),
    ];
    name_each_role(&cluster);
    for place in ["socket", "127.0.0.1 tls"] {
        let login = Login::new("marked", &password).via(place);
        for (number, (reply, sqlstate, expected)) in replies.iter().enumerate() {
            db.run("SELECT scram.ask_again('marked'), scram.reset_logins('marked')");
            let mut connection = login.begin(&cluster);
            connection.reply(reply);
            let answer = connection.close();
            assert!(answer.was_asked_again && !has_marker(&answer));
            assert_eq!(
                (answer.is_in, &*answer.state),
                (sqlstate.is_empty(), *sqlstate),
                "{number}"
            );
            assert_eq!(state(&mut db, "marked"), *expected, "{number}");
            assert_eq!(is_asked(&cluster, &login), *expected == "held");
        }
        db.run("SELECT scram.ask_again('marked')");
        let refused = login.clone().to(Some("missing")).at(&cluster);
        assert!(refused.was_asked_again && !refused.is_in && !has_marker(&refused));
        login.begin(&cluster).send_and_close(&whole[..500]);
        assert_eq!(state(&mut db, "marked"), "declined");
    }
    db.run("SELECT scram.ask_again('marked')");
    assert!(cluster.logs_in("marked", &password));
    let shown = db.value(
        "SELECT l, scram.learned_ticket('marked') FROM scram.learned l WHERE role_name = 'marked'",
    );
    db.run("SET pg_scram.max_iterations = 1");
    assert_eq!(rehash(&mut db, "marked"), "refused");
    db.run("RESET pg_scram.max_iterations");
    assert_eq!(rehash(&mut db, "marked"), "rehashed");
    let verifier = db.secret_of("marked");
    let said = shown + &db.notices().concat() + &cluster.log();
    assert!(!said.contains(MARKER) && !said.contains(&verifier[verifier.len() - 40..]));
    cluster.stop();
    assert_eq!(files_with_marker(&cluster), NONE);
}

#[test]
fn the_password_is_not_left_in_the_backends_memory() {
    let (cluster, mut db) = start("shared_buffers = 2MB\npg_scram.policy = warn\njit = off");
    let ascii = marker_password();
    // SASLprep changes the second one, and so makes copies of it.
    let foreign = format!("{ascii}\u{a0}é");
    db.plant("by_md5", "SUPERUSER LOGIN", &md5_secret(&ascii, "by_md5"));
    let verifier = pg_test::reference_verifier(&format!("{ascii} é"), 1, b"salt");
    db.plant("by_scram", "SUPERUSER LOGIN", &pg_test::literal(&verifier));
    name_each_role(&cluster);
    for place in ["socket", "127.0.0.1 tls"] {
        for (role, password, answer) in [
            ("by_md5", &ascii, &ascii),
            ("by_md5", &ascii, &foreign),
            ("by_scram", &foreign, &foreign),
        ] {
            db.run(&format!("SELECT scram.ask_again('{role}')"));
            let mut connection = Login::new(role, password).via(place).begin(&cluster);
            assert!(connection.answer.was_asked_again);
            assert!(connection.reply(&password_message(answer)).is_in);
            connection.query(&dump_memory(&cluster));
            assert_eq!(learned(&mut db, role, "learned_at IS NULL") == "t", answer != password);
            assert_eq!(files_with_marker(&cluster), NONE, "{role} by {place}");
        }
    }

    // The search does find what the server's own method `password` leaves.
    cluster.set_hba("local all all password");
    let mut connection = Login::new("by_md5", &ascii).via("socket").begin(&cluster);
    connection.query(&dump_memory(&cluster));
    assert_eq!(files_with_marker(&cluster), ["memory"]);
}

#[test]
fn saslprep_leaves_no_copy_in_utf_32() {
    let (cluster, mut db) = start("shared_buffers = 2MB\njit = off");
    let needle: Vec<u8> = MARKER.chars().flat_map(|c| u32::from(c).to_ne_bytes()).collect();
    // The third grows the most under SASLprep, which then rejects it, as it does the fourth.
    let longest = format!("{MARKER}{}", "\u{fdfa}".repeat(1350));
    for password in [
        format!("{:é<64.63}", MARKER.repeat(6)),
        marker_password() + "é",
        longest,
        format!("{}\u{7}é", MARKER.repeat(6)),
    ] {
        db.run("DROP ROLE IF EXISTS asked");
        db.plant("asked", "SUPERUSER LOGIN", &md5_secret(&password, "asked"));
        name_each_role(&cluster);
        let mut connection = Login::new("asked", &password).via("socket").begin(&cluster);
        assert!(connection.answer.was_asked_again);
        assert!(connection.reply(&password_message(&password)).is_in);
        connection.query(&dump_memory(&cluster));
        let memory = fs::read(cluster.path("memory")).unwrap();
        assert!(!memory.windows(needle.len()).any(|window| window == needle), "{password:.70}");
        assert_eq!(learned(&mut db, "asked", "learned_at IS NULL"), "f");
    }
}

#[test]
fn a_name_stays_text_in_the_log_and_in_the_detail() {
    let (cluster, mut db) = start("");
    let name = format!("{}\nLOG:  forged", crate::HOSTILE);
    db.md5_role(&name, "pw");
    name_each_role(&cluster);
    db.run(&format!("CREATE DATABASE {}", pg_test::identifier(crate::HOSTILE)));
    leave(&cluster, &client(&name, 1).to(Some(crate::HOSTILE)));
    assert!(learned(&mut db, &name, "detail").contains(crate::HOSTILE));
    db.run(&format!("SELECT scram.ask_again({})", pg_test::literal(&name)));
    assert!(is_asked(&cluster, &client(&name, 1)));
    assert_eq!(rehash(&mut db, &name), "rehashed");
    assert!(cluster.logs_in(&name, "pw") && !cluster.log().contains("\nLOG:  forged"));
}
