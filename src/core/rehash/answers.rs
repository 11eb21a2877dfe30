//! The answers that the clients of other servers have given.
//!
//! An answer counts only if its tag shows that it is about the role's present secret.

use std::collections::HashMap;

use crate::base::{ReserveOrFail, check_for_interrupts};
use crate::clients::{ClientLabel, Records};
use crate::hba::Transport;
use crate::record::{Answer, Imports, SecretDigest, Server, SignedAnswer, TagKey};

/// Those of all roles.
pub(super) struct ImportedAnswers<'a> {
    records: &'a Records,
    by_role: HashMap<u32, Vec<(&'a Server, &'a SignedAnswer)>>,
}

/// Those of one role.
#[derive(Default)]
pub(super) struct AnswersElsewhere {
    /// Those that are about the role's present secret.
    pub checked: Vec<(ClientLabel, Answer)>,
    /// Those whose tags were made with another key. They may be about any secret, or be forged.
    pub unchecked: Vec<(ClientLabel, Answer)>,
}

impl<'a> ImportedAnswers<'a> {
    pub(super) fn new(records: &'a Records) -> Self {
        let mut by_role: HashMap<u32, Vec<_>> = HashMap::new();
        for record in records.imports.records() {
            for signed in &record.answers {
                check_for_interrupts();
                let of_role = by_role.reserve_or_fail(1).entry(signed.client.key.role).or_default();
                of_role.push_or_fail((&record.server, signed));
            }
        }
        Self { records, by_role }
    }

    pub(super) fn about(&self, role: u32, secret: &SecretDigest, key: &TagKey) -> AnswersElsewhere {
        let mut answers = AnswersElsewhere::default();
        for &(server, signed) in self.by_role.get(&role).into_iter().flatten() {
            check_for_interrupts();
            let label = ClientLabel::new(signed.client, server, self.records);
            // Two servers can have one name, so only this server can vouch for its own socket's clients.
            let is_own_socket = label.server.is_none() && label.id.transport() == Transport::Local;
            if is_own_socket && signed.answer == Answer::Right {
                continue;
            }
            if server.key != Some(key.id()) {
                answers.unchecked.push_or_fail((label, signed.answer));
            } else if server.signer(key).has_signed(signed, secret) {
                answers.checked.push_or_fail((label, signed.answer));
            }
        }
        answers
    }
}

/// Each answer of another server's client that says that it left, with that server.
pub fn declines_elsewhere(imports: &Imports) -> impl Iterator<Item = (&Server, &SignedAnswer)> {
    imports.records().flat_map(|record| {
        let declines = record.answers.iter().filter(|signed| signed.answer == Answer::Left);
        declines.map(|signed| (&record.server, signed))
    })
}
