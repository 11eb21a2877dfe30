//! What the record keeps of a client's latest failure, and of its wrong passwords.
//!
//! A failure under a name that is no role belongs to the role [`NO_ROLE`]. One for a database that does not exist
//! has the name [`NO_DATABASE`]. People type passwords into both places, so neither name is kept.

use bytemuck::{Pod, Zeroable};

use crate::base::time::DAY;
use crate::record::key::hash;

pub const NO_ROLE: u32 = u32::MAX;
pub(crate) const NO_DATABASE: &[u8] = b"\x01";

/// Wrong passwords are counted in three periods of this length, which together are about a day.
const PERIOD: i64 = DAY / 2;

/// A variant's position is its number in the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureCause {
    Other,
    WrongPassword,
    UnknownRole,
    Hangup,
    NoLine,
    Rejected,
    NeedsScram,
    NoPassword,
    Expired,
    Nologin,
    NoConnect,
}

impl FailureCause {
    const NAMES: [(Self, &str); 11] = [
        (Self::Other, "other"),
        (Self::WrongPassword, "wrong_password"),
        (Self::UnknownRole, "unknown_role"),
        (Self::Hangup, "hangup"),
        (Self::NoLine, "no_line"),
        (Self::Rejected, "rejected"),
        (Self::NeedsScram, "needs_scram"),
        (Self::NoPassword, "no_password"),
        (Self::Expired, "expired"),
        (Self::Nologin, "nologin"),
        (Self::NoConnect, "no_connect"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|&(cause, _)| cause)
    }
}

/// A line of pg_hba as it was loaded at the time. All zeros stand for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct LinePlace {
    pub number: u16,
    /// [`LinePlace::tag_of`] its file.
    pub file: u16,
}

impl LinePlace {
    pub fn new(path: &[u8], number: i32) -> Self {
        Self { number: number.try_into().unwrap_or(0), file: Self::tag_of(path) }
    }

    /// It goes by the file's name without its folder.
    pub(crate) fn tag_of(path: &[u8]) -> u16 {
        hash(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()) as u16
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct FailureNote {
    pub(super) cause: u8,
    /// Those since the client's last login: in the period of its last failure, and in the two before that.
    pub(super) wrong_passwords: [u8; 3],
    pub line: LinePlace,
}

impl FailureNote {
    /// The note of one attempt.
    pub fn new(cause: FailureCause, line: LinePlace, has_sent_wrong_password: bool) -> Self {
        Self { cause: cause as u8, wrong_passwords: [has_sent_wrong_password.into(), 0, 0], line }
    }

    pub fn with_cause(self, cause: FailureCause) -> Self {
        Self { cause: cause as u8, ..self }
    }

    pub fn cause(self) -> FailureCause {
        FailureCause::NAMES
            .get(usize::from(self.cause))
            .map_or(FailureCause::Other, |&(cause, _)| cause)
    }

    /// This note, which is of the time `now`, with the wrong passwords of one of an earlier time.
    pub(super) fn after(self, now: i64, earlier: Self, then: i64) -> Self {
        let old = earlier.recent(then, now);
        let wrong_passwords =
            std::array::from_fn(|at| self.wrong_passwords[at].saturating_add(old[at]));
        Self { wrong_passwords, ..self }
    }

    /// The wrong passwords that still count at `now`, for a note of the time `then`.
    pub(crate) fn count_wrong_passwords(self, then: i64, now: i64) -> u32 {
        self.recent(then, now).into_iter().map(u32::from).sum()
    }

    fn recent(self, then: i64, now: i64) -> [u8; 3] {
        let passed = (now / PERIOD - then / PERIOD).max(0) as usize;
        std::array::from_fn(|at| {
            at.checked_sub(passed).map_or(0, |from| self.wrong_passwords[from])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_passwords_count_for_about_a_day() {
        let one = FailureNote::new(FailureCause::WrongPassword, LinePlace::default(), true);
        let count_after = |gap: i64, times: i64| {
            let last = (1..times).fold(one, |note, n| one.after(n * gap, note, (n - 1) * gap));
            last.count_wrong_passwords((times - 1) * gap, (times - 1) * gap)
        };
        assert_eq!(
            [count_after(DAY / 24, 24), count_after(DAY - 1, 50), count_after(1, 999)],
            [24, 2, 255]
        );
        assert_eq!([DAY, DAY + PERIOD].map(|now| one.count_wrong_passwords(1, now)), [1, 0]);
        assert!(
            FailureCause::NAMES.iter().all(|&(cause, _)| one.with_cause(cause).cause() == cause)
        );
    }
}
