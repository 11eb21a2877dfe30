//! The rules that guess passwords.
//!
//! Guessing takes time, so the ordinary audit leaves these rules off. A [`PasswordAudit`] runs them
//! on request, and reports each role that it could not finish as not checked.

use crate::Result;
use crate::audit::finding::{Finding, Severity};
use crate::audit::guesses::memory::Digest;
use crate::audit::guesses::sharing::{GuessMemoryLock, Share};
use crate::audit::rules::secrets::{REPLACE, ROTATE};
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::text::sentence;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::cluster::Role;
use crate::record::TagKey;
use crate::scram::{Doubt, Guess, Search, Target};

/// The verdict of the rules about passwords, unless a [`PasswordAudit`] has given another.
pub(crate) fn not_run() -> Verdict {
    Verdict::Off(
        "Guessing passwords takes time, so only audit_passwords(), gate() and report_html(true) \
         do it.",
    )
}

fn doubtful_file(Doubt { cause, cure }: &Doubt) -> Finding {
    let detail = format!("Some words of the banned passwords file may be missed, because {cause}.");
    Finding::not_checked(detail, *cure).of_object("pg_scram.banned_passwords_file")
}

/// The roles to try, and the findings for those that cannot be.
#[derive(Default)]
pub struct PasswordAudit<'a> {
    roles: Vec<&'a Role>,
    targets: Vec<Target<'a>>,
    findings: Vec<Finding>,
}

impl<'a> PasswordAudit<'a> {
    /// `permitted` is checked first, so that a caller without the right learns nothing about the
    /// secret.
    pub fn add(&mut self, role: &'a Role, permitted: bool, max: i32) {
        let target =
            role.secret.as_ref().map(|secret| Target::new(role.name.as_bytes(), secret, max));
        let (detail, fix) = match target {
            _ if !permitted => (
                "The caller may neither read pg_authid.rolpassword nor change this password.",
                "Run scram.audit_passwords() as a superuser.",
            ),
            None => return,
            Some(Ok(Some(target))) => {
                self.roles.push_or_fail(role);
                return self.targets.push_or_fail(target);
            }
            Some(Ok(None)) => ("The server cannot parse the secret.", REPLACE),
            Some(Err(_)) => (
                "The iteration count is above pg_scram.max_iterations.",
                "Raise that setting for this session, and audit this role again.",
            ),
        };
        self.findings.push_or_fail(Finding::not_checked(detail, fix).naming(role));
    }

    /// Goes on from what the memory has on each secret. `search` must be of the configured list.
    pub fn resume<'l, L: GuessMemoryLock>(
        &mut self,
        search: &Search,
        lock: &'l L,
        key: &TagKey,
    ) -> Share<'l, L> {
        let list = search.banned.file_digest();
        let digests = self.roles.iter().inspect(|_| check_for_interrupts()).filter_map(|role| {
            Some(Digest::new(role.name.as_bytes(), role.secret.as_ref()?, &list, key))
        });
        let share = Share { lock, digests: digests.collect_or_fail() };
        share.claim(&mut self.targets, search.depth);
        share
    }

    /// The work that is left if no guess matches, in the unit that `run` reports.
    pub fn work(&self, search: &Search) -> u64 {
        let left =
            |target: &Target| target.work().saturating_mul((search.depth - target.tried) as u64);
        self.targets.iter().map(left).fold(0, u64::saturating_add)
    }

    pub fn run(
        mut self,
        search: &Search,
        share: Option<Share<impl GuessMemoryLock>>,
        mut proceed: impl FnMut(u64) -> bool,
    ) -> Result<Vec<Finding>> {
        match share {
            Some(share) => share.run(search, &mut self.targets, proceed)?,
            None => drop(search.run(&mut self.targets, |work, _| proceed(work))?),
        }
        for (role, target) in self.roles.iter().zip(&self.targets) {
            let finding = match target.found {
                Some(guess) => {
                    let (code, severity) = match guess {
                        Guess::Empty => (Code::EmptyPassword, Severity::Critical),
                        Guess::Name => (Code::NameAsPassword, Severity::Critical),
                        Guess::Banned => (Code::BannedPassword, Severity::High),
                    };
                    Finding::new(code, severity, sentence(guess.describe()), ROTATE).of_role(role)
                }
                None if target.tried < search.depth => Finding::not_checked(
                    format!(
                        "The time limit was reached after {} of {} guesses.",
                        target.tried, search.depth
                    ),
                    "Allow more time, or audit this role alone.",
                )
                .naming(role),
                None => continue,
            };
            self.findings.push_or_fail(finding);
        }
        self.findings.extend(search.banned.doubt().map(doubtful_file));
        Ok(self.findings)
    }
}
