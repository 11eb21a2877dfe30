//! The mark that makes a role the twin of another, and says how their rotation stands.
//!
//! It is the value of one of the twin's own settings, so it is replicated and dumped with the twin. No
//! library defines that setting, and the server lets only superusers store such a one.

use crate::base::time::{from_rfc3339, to_rfc3339};

pub const TWIN_SETTING: &str = "pg_scram_rotation.state";
/// A twin's name is its role's, followed by this.
pub const TWIN_SUFFIX: &[u8] = b"_twin";

const PASSWORDLESS: &str = "passwordless ";

pub fn twin_name(role: &[u8]) -> Vec<u8> {
    [role, TWIN_SUFFIX].concat()
}

/// One of the two names under which a role's clients can log in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    Role,
    Twin,
}

impl Login {
    pub fn other(self) -> Self {
        match self {
            Self::Role => Self::Twin,
            Self::Twin => Self::Role,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Role => "role",
            Self::Twin => "twin",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TwinMark {
    /// The name of the role that the twin acts as.
    pub role: Vec<u8>,
    /// The login that is in use. During a rotation, that is the old one.
    pub current: Login,
    /// When the open rotation was started, if there is one.
    pub started: Option<i64>,
    /// The old login had no password when that rotation was started.
    pub was_passwordless: bool,
}

impl TwinMark {
    /// The mark once no rotation is open, and this login is in use.
    pub fn resting_on(&self, current: Login) -> Self {
        Self { role: self.role.clone(), current, started: None, was_passwordless: false }
    }

    /// Whether this login is out of use, because the other is the current one and no rotation is open.
    pub fn is_idle(&self, login: Login) -> bool {
        self.started.is_none() && self.current != login
    }

    /// The role's name comes last, so it needs no quoting.
    pub fn to_text(&self) -> Vec<u8> {
        let started = self.started.map_or("no".into(), to_rfc3339);
        let flag = if self.was_passwordless { PASSWORDLESS } else { "" };
        let start = format!("current={} started={started} {flag}role=", self.current.word());
        [start.as_bytes(), &self.role].concat()
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.splitn(3, |&byte| byte == b' ');
        let mut field = |label: &str| fields.next()?.strip_prefix(label.as_bytes());
        let word = field("current=")?;
        let current =
            [Login::Role, Login::Twin].into_iter().find(|login| login.word().as_bytes() == word)?;
        let started = match field("started=")? {
            b"no" => None,
            time => Some(from_rfc3339(str::from_utf8(time).ok()?)?),
        };
        let rest = field("")?;
        let after_flag = rest.strip_prefix(PASSWORDLESS.as_bytes());
        let role = after_flag.unwrap_or(rest).strip_prefix(b"role=")?.into();
        Some(Self { role, current, started, was_passwordless: after_flag.is_some() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marks_of_this_release_are_read_and_written_with_any_name() {
        for (text, current, started, was_passwordless) in [
            (&b"current=twin started=no role= a=b \xe9"[..], Login::Twin, None, false),
            (
                b"current=role started=2000-01-01T00:00:01.000002Z passwordless role= a=b \xe9",
                Login::Role,
                Some(1_000_002),
                true,
            ),
        ] {
            let mark = TwinMark { role: b" a=b \xe9".into(), current, started, was_passwordless };
            assert_eq!((TwinMark::parse(text), &mark.to_text()[..]), (Some(mark), text));
        }
        for bad in [
            "",
            "current=twin role=a",
            "current=x started=no role=a",
            "current=role started=1 role=a",
        ] {
            assert_eq!(TwinMark::parse(bad.as_bytes()), None, "{bad}");
        }
    }
}
