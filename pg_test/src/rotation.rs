//! Starts and inspects rotations, for the tests of them.

use crate::{Cluster, Login, Session, literal, wait_until};

/// What `start_rotation` returns.
#[derive(Clone, PartialEq)]
pub struct NewLogin {
    pub name: String,
    pub password: String,
    pub verifier: String,
}

impl NewLogin {
    /// At a low count, which keeps the tests' logins quick.
    #[track_caller]
    pub fn start(db: &mut Session, role: &str) -> Self {
        let row = db.value(&format!("SELECT * FROM scram.start_rotation({}, 16)", literal(role)));
        let [verifier, password, name] = row.rsplitn(3, '|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        db.notices();
        Self { name: name.into(), password: password.into(), verifier: verifier.into() }
    }

    pub fn login(&self) -> Login {
        Login::new(&self.name, &self.password)
    }

    pub fn logs_in(&self, cluster: &Cluster) -> bool {
        self.login().at(cluster).is_in
    }
}

/// A whole rotation, whatever the clients do.
#[track_caller]
pub fn force_rotation(db: &mut Session, role: &str) -> NewLogin {
    let login = NewLogin::start(db, role);
    db.run(&format!("SELECT scram.finish_rotation({}, true)", literal(role)));
    db.notices();
    login
}

/// `state|old_clients|old_sessions` of the only open rotation.
#[track_caller]
pub fn progress(db: &mut Session) -> String {
    db.value("SELECT state, old_clients, old_sessions FROM scram.rotations")
}

#[track_caller]
pub fn detail(db: &mut Session) -> String {
    db.value("SELECT detail FROM scram.rotations")
}

/// The details of the findings `rotation_broken`.
pub fn broken(db: &mut Session) -> Vec<String> {
    db.rows("SELECT detail FROM scram.findings WHERE code = 'rotation_broken'")
}

/// All that a rotation can write.
pub fn catalogs(db: &mut Session) -> Vec<String> {
    db.rows(
        "SELECT a::text FROM pg_authid a UNION ALL SELECT s::text FROM pg_db_role_setting s \
         UNION ALL SELECT m::text FROM pg_auth_members m ORDER BY 1",
    )
}

/// Starts the server again, with or without the hooks.
pub fn restart(cluster: &Cluster, is_preloaded: bool) -> Session {
    cluster.stop();
    cluster.launch(if is_preloaded { "" } else { "-c shared_preload_libraries=" });
    cluster.admin()
}

/// The SQLSTATE of `second` or `ok`, if it has to wait for the commit of `first`. `meanwhile` runs in the first
/// transaction while it waits.
pub fn race(cluster: &Cluster, first: &str, second: &str, meanwhile: &str) -> String {
    let (mut leader, mut follower) = (cluster.admin(), cluster.admin());
    leader.run(&format!("BEGIN; {first}"));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| follower.state(second));
        wait_until("it waits", || {
            leader.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1"
        });
        leader.run(&format!("{meanwhile}; COMMIT"));
        waiting.join().unwrap()
    })
}
