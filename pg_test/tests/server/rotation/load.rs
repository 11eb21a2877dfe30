//! Three whole rotations under the load of 20 clients, none of which may see a failure.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pg_test::manual::example;
use pg_test::recording::carry;
use pg_test::rotation::{NewLogin, progress};
use pg_test::{Cluster, PgBouncer, Session, start_recording, wait_until};

const QUERY: &str = "SELECT current_user || count(*) FROM mine";
const CONSOLE: &str = "\"console\" \"console\"\n\"pooler\" \"pw\"\n";
/// The old login's idle connections close after a second, instead of ten minutes.
const POOLER_SETTINGS: &str = "admin_users = console\nserver_idle_timeout = 1";

enum Route<'a> {
    /// From this address.
    Direct(&'a Cluster, String),
    Pooled(&'a PgBouncer),
}

struct Client<'a> {
    route: Route<'a>,
    holds_session: bool,
    /// What its configuration says, and what it has last run a query with.
    configured: Mutex<NewLogin>,
    in_use: Mutex<Option<NewLogin>>,
}

impl Client<'_> {
    /// Panics at any failure.
    fn run(&self, is_running: &AtomicBool, queries: &AtomicUsize) {
        while is_running.load(SeqCst) {
            let login = self.configured.lock().unwrap().clone();
            let work = |query: &mut dyn FnMut() -> String| loop {
                assert_eq!(query(), "app1");
                queries.fetch_add(1, SeqCst);
                *self.in_use.lock().unwrap() = Some(login.clone());
                std::thread::sleep(Duration::from_millis(100));
                if !self.holds_session
                    || *self.configured.lock().unwrap() != login
                    || !is_running.load(SeqCst)
                {
                    break;
                }
            };
            match &self.route {
                Route::Direct(server, address) => {
                    let mut connection = login.login().via(address).begin(server);
                    assert!(connection.answer.is_in, "{}", connection.answer.message);
                    work(&mut || connection.query(QUERY));
                    connection.close();
                }
                Route::Pooled(pooler) => {
                    let mut config = postgres::Config::new();
                    config.host("127.0.0.1").port(pooler.port).dbname("postgres");
                    config.user(&login.name).password(&login.password);
                    let mut session = Session::open(config);
                    work(&mut || session.value(QUERY));
                }
            }
        }
    }

    fn move_to(&self, login: &NewLogin) {
        *self.configured.lock().unwrap() = login.clone();
        wait_until("a client has moved", || self.in_use.lock().unwrap().as_ref() == Some(login));
    }
}

/// Stops the clients when dropped, so that a failed test ends too.
pub struct Running<'a>(pub &'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

fn console(pooler: &PgBouncer) -> String {
    format!("host=127.0.0.1 port={} dbname=pgbouncer user=console password=console", pooler.port)
}

fn auth_file(logins: &[&NewLogin]) -> String {
    let lines = logins.iter().map(|login| format!("\"{}\" \"{}\"\n", login.name, login.verifier));
    lines.collect::<String>() + CONSOLE
}

/// The manual's script, which takes the old login's name and the pooler's console.
fn who_has_not_moved() -> String {
    example("pgbouncer/who_has_not_moved.sh")
}

/// A pooler that drops a connection in the middle of its login holds up the clients of that pool.
#[test]
fn asking_the_pooler_who_has_not_moved_leaves_its_connections_open() {
    let (server, mut db) = start_recording("");
    db.scram_role("pooler", "pw", 16);
    let pooler = PgBouncer::start(&server, CONSOLE, "admin_users = console");
    assert!(pooler.logs_in(&server, "pooler", "pw"));

    server.shell(&who_has_not_moved(), &["app", &console(&pooler)]).unwrap();

    let show_servers = "psql -XAtc 'SHOW SERVERS' \"$1\" -x";
    let servers = server.shell(show_servers, &[&console(&pooler)]).unwrap();
    assert!(servers.contains("close_needed|0"), "{servers}");
}

#[test]
fn twenty_clients_go_through_three_rotations_with_no_failed_login_or_query() {
    let (primary, mut db) = start_recording("");
    db.scram_role("pooler", "pw", 16);
    db.run("GRANT SELECT ON pg_shadow, pg_authid TO pooler; CREATE SCHEMA AUTHORIZATION app CREATE TABLE mine (n int); INSERT INTO app.mine VALUES (1)");
    let verifier = db.value("SELECT verifier FROM scram.set_password('app', 'pw', 16)");
    let mut old = NewLogin { name: "app".into(), password: "pw".into(), verifier };
    let standby = primary.standby();
    let by_query =
        PgBouncer::start(&primary, CONSOLE, &format!("{POOLER_SETTINGS}\nauth_user = pooler"));
    let by_file = PgBouncer::start(&standby, &auth_file(&[&old]), POOLER_SETTINGS);
    let reload = |logins: &[&NewLogin]| {
        standby.write("users.txt", auth_file(logins));
        standby.shell("psql -Xc RELOAD \"$1\"", &[&console(&by_file)]).unwrap();
    };
    let ask_pooler = |pooler, login: &NewLogin| {
        primary.shell(&who_has_not_moved(), &[&login.name, &console(pooler)])
    };
    let client = |number: usize| Client {
        route: match number {
            0..5 => Route::Pooled(&by_query),
            5..10 => Route::Pooled(&by_file),
            10..17 => Route::Direct(&primary, format!("127.0.1.{number}")),
            _ => Route::Direct(&standby, format!("127.0.1.{number}")),
        },
        holds_session: number.is_multiple_of(3),
        configured: old.clone().into(),
        in_use: None.into(),
    };
    let clients: Vec<Client> = (0..20).map(client).collect();
    let (is_running, queries) = (&AtomicBool::new(true), &AtomicUsize::new(0));
    let finish = "SELECT scram.finish_rotation('app')";

    std::thread::scope(|scope| {
        let _running = Running(is_running);
        for client in &clients {
            scope.spawn(|| client.run(is_running, queries));
        }
        clients.iter().for_each(|client| client.move_to(&old));
        for _ in 0..3 {
            let new = NewLogin::start(&mut db, "app");
            standby.catch_up_with(&mut db);
            reload(&[&old, &new]);
            for (pooler, clients) in [&by_query, &by_file].into_iter().zip(clients.chunks(5)) {
                assert!(ask_pooler(pooler, &old).unwrap_err().contains("127.0.0.1"));
                clients.iter().for_each(|client| client.move_to(&new));
                wait_until("the pooler has no old client", || ask_pooler(pooler, &old).is_ok());
            }
            wait_until("the poolers have moved", || {
                carry(&standby, &primary);
                progress(&mut db).starts_with("moving|10|")
            });
            for client in &clients[10..] {
                let Route::Direct(_, address) = &client.route else { unreachable!() };
                carry(&standby, &primary);
                assert!(db.fails(finish, "55006").contains(address));
                client.move_to(&new);
            }
            carry(&standby, &primary);
            db.run(finish);
            standby.catch_up_with(&mut db);
            reload(&[&new]);
            assert_eq!(db.secret_of(&old.name), "");
            old = new;
            let so_far = queries.load(SeqCst);
            wait_until("the load goes on", || queries.load(SeqCst) > so_far + 60);
        }
    });
    assert_eq!(db.value("SELECT sum(failures) FROM scram.cluster_logins"), "0");
}
