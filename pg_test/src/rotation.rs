//! Starts and inspects rotations, for the tests of them.

use crate::{Cluster, Login, Session, literal};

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
