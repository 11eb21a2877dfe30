//! The state of one search for secrets, which a statement shares with all that is nested in it.

use crate::base::MAX_NAME_BYTES;
use crate::redact::secrets::{SecretParameters, Suspicion, Syntax};

/// Where a text stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Statement,
    /// That of a DO block or of a function.
    Body,
    /// Inside any other literal. That may be SQL, a piece of it, or data.
    String,
    /// A message of the log, which may quote SQL.
    Prose,
}

pub(super) struct TextSearch {
    pub syntax: Syntax,
    pub suspicion: Suspicion,
    pub parameters: SecretParameters,
    pub calls_our_function: bool,
    /// This is the second reading of the statement, which masks every literal that is not itself a command.
    pub masks_all: bool,
    /// A password is set that is no plain literal.
    pub is_indirect: bool,
    /// The statement is of a kind that has secrets, so any literal is in doubt if it is mistyped.
    pub is_of_secret_kind: bool,
    /// One of its literals has a command with a secret.
    pub has_nested_command: bool,
    /// CREATE ROLE or ALTER ROLE has been seen in a string, and a later string may go on with it.
    pub has_role_command: bool,
    /// This counts the words at which a rule has applied. A string that has one is a command, and no value.
    pub commands: usize,
    /// The prepared statements that have been looked up, and whether each takes a secret.
    prepared: Vec<(Vec<u8>, bool)>,
}

impl TextSearch {
    pub(super) fn new(syntax: Syntax, suspicion: Suspicion) -> Self {
        Self {
            syntax,
            suspicion,
            parameters: SecretParameters::default(),
            calls_our_function: false,
            masks_all: false,
            is_indirect: false,
            is_of_secret_kind: false,
            has_nested_command: false,
            has_role_command: false,
            commands: 0,
            prepared: Vec::new(),
        }
    }

    pub(super) fn start_statement(&mut self) {
        self.masks_all = false;
        self.is_indirect = false;
        self.is_of_secret_kind = false;
        self.has_nested_command = false;
        self.has_role_command = false;
    }

    /// Notes a word that belongs to a command with a secret.
    pub(super) fn note_command(&mut self) {
        self.is_of_secret_kind = true;
        self.commands += 1;
    }

    /// Notes that a password will be appended or filled in.
    pub(super) fn note_missing_password(&mut self) {
        self.is_indirect = true;
        self.note_command();
    }

    /// Whether the text in this place does not parse, so that masking a word of it hides nothing that has run.
    pub(super) fn is_mistyped(&self, place: Place) -> bool {
        matches!(self.suspicion, Suspicion::SyntaxError { has_run } if !has_run || place != Place::Statement)
    }

    pub(super) fn has_failed_before_running(&self) -> bool {
        matches!(
            self.suspicion,
            Suspicion::WrongCall { has_run: false } | Suspicion::SyntaxError { has_run: false }
        )
    }

    /// Each look searches another text. So there are only so many, and any further statement counts as taking one.
    pub(super) fn prepared_takes_secret(&mut self, name: &[u8]) -> bool {
        const MOST_LOOKED_UP: usize = 32;
        let name = &name[..name.len().min(MAX_NAME_BYTES)];
        if let Some(&(_, takes_secret)) = self.prepared.iter().find(|(known, _)| known == name) {
            return takes_secret;
        }
        if self.prepared.len() == MOST_LOOKED_UP {
            return true;
        }
        let takes_secret = (self.syntax.prepared_takes_secret)(name);
        self.prepared.push((name.to_vec(), takes_secret));
        takes_secret
    }
}
