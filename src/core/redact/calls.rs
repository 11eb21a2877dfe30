//! Follows the parentheses of a statement, to tell whether a token is in a secret argument of a call.

use crate::base::ReserveOrFail;
use crate::redact::lexer::{SqlToken, TokenKind};
use crate::redact::names::{
    FUNCTION_NAMES, SECRET_FUNCTIONS, SECRET_PARAMETERS, SecretFunction, is_one_of, is_secret_name,
};
use crate::redact::position::Position;
use crate::redact::search::TextSearch;
use crate::redact::secrets::Suspicion;

#[derive(Clone, Copy)]
enum Callee {
    Ours(&'static SecretFunction),
    /// `set_config` for a setting with a secret name.
    SetSecret,
    /// EXECUTE of a statement that takes a secret.
    Prepared,
}

struct OpenCall {
    callee: Callee,
    /// How many parentheses are open directly inside it.
    depth: usize,
    position: usize,
    /// The parameter that the present argument is for, if that is one of ours.
    parameter: Option<&'static str>,
    is_in_secret_argument: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    /// How many parentheses and brackets are open.
    pub depth: usize,
    open: Vec<OpenCall>,
    /// A call of ours has too few arguments, or one that the function does not take.
    pub has_wrong_arguments: bool,
}

impl Calls {
    pub(super) fn read_symbol(&mut self, symbol: u8, at: &Position, search: &mut TextSearch) {
        match symbol {
            b'(' => self.open(Callee::before(at, search)),
            b'[' => self.open(None),
            b')' | b']' => self.close(),
            b',' => self.next_argument(),
            b'>' if at.follows(&["="]) => self.name_argument(at.recent[1]),
            b'=' if at.follows(&[":"]) => self.name_argument(at.recent[1]),
            _ => {}
        }
    }

    fn open(&mut self, callee: Option<Callee>) {
        self.depth += 1;
        if let Some(callee) = callee {
            let is_in_secret_argument = self.is_in_secret();
            let parameter = callee.parameter(0);
            self.open.push_or_fail(OpenCall {
                callee,
                depth: self.depth,
                position: 0,
                parameter,
                is_in_secret_argument,
            });
        }
    }

    fn close(&mut self) {
        if let Some(&mut OpenCall { callee, position, parameter, .. }) = self.innermost() {
            if let Callee::Ours(function) = callee {
                self.has_wrong_arguments |= position + 1 < function.required || parameter.is_none();
            }
            self.open.pop();
        }
        self.depth = self.depth.saturating_sub(1);
    }

    fn next_argument(&mut self) {
        if let Some(call) = self.innermost() {
            let is_unknown = matches!(call.callee, Callee::Ours(_)) && call.parameter.is_none();
            call.position += 1;
            call.parameter = call.callee.parameter(call.position);
            self.has_wrong_arguments |= is_unknown;
        }
    }

    fn name_argument(&mut self, name: &[u8]) {
        if let Some(call @ &mut OpenCall { callee: Callee::Ours(function), .. }) = self.innermost()
        {
            call.parameter =
                function.parameters.iter().copied().find(|known| is_one_of(name, &[known]));
        }
    }

    pub(super) fn is_in_secret(&self) -> bool {
        self.open.last().is_some_and(|call| {
            call.is_in_secret_argument
                || match call.callee {
                    Callee::Ours(_) => {
                        call.parameter.is_some_and(|name| SECRET_PARAMETERS.contains(&name))
                    }
                    Callee::SetSecret => call.position == 1,
                    Callee::Prepared => true,
                }
        })
    }

    /// An md5 secret or a verifier shows what it is wherever it comes from, and a password does not.
    pub(super) fn is_in_password(&self) -> bool {
        self.is_in_secret() && self.open.last().is_some_and(|call| call.parameter != Some("secret"))
    }

    /// The call whose own parentheses are the innermost.
    fn innermost(&mut self) -> Option<&mut OpenCall> {
        self.open.last_mut().filter(|call| call.depth == self.depth)
    }
}

impl Callee {
    /// What the opening parenthesis that has just been read calls, if that takes a secret.
    fn before(at: &Position, search: &mut TextSearch) -> Option<Self> {
        let [name, before_name, ..] = at.recent;
        if is_one_of(before_name, &["execute"]) && !is_one_of(name, &["format"]) {
            // The statement that prepares it can be earlier in this same text.
            let takes_secret = !search.parameters.is_empty() || search.prepared_takes_secret(name);
            return takes_secret.then_some(Self::Prepared);
        }
        if is_one_of(name, &["set_config"]) {
            at.next_token()
                .filter(|setting| setting.is_literal() && is_secret_name(at.content(setting)))?;
            search.note_command();
            return Some(Self::SetSecret);
        }
        our_function(at, search).map(Self::Ours)
    }

    fn parameter(self, position: usize) -> Option<&'static str> {
        match self {
            Self::Ours(function) => function.parameters.get(position).copied(),
            Self::SetSecret | Self::Prepared => None,
        }
    }
}

fn our_function(at: &Position, search: &mut TextSearch) -> Option<&'static SecretFunction> {
    let (name, schema, keyword) = match at.recent {
        [name, b".", schema, keyword] => (name, Some(schema), keyword),
        [name, keyword, ..] => (name, None, keyword),
    };
    if is_one_of(keyword, &["function", "procedure"]) {
        return None;
    }
    let is_in_our_schema = schema.is_some_and(|schema| is_one_of(schema, &["scram"]));
    let is_meant = |function: &&SecretFunction| match schema {
        None => search.syntax.finds_our_functions || !function.has_common_name,
        // The schema may be misspelt.
        Some(_) => {
            is_in_our_schema
                || !function.has_common_name
                    && matches!(search.suspicion, Suspicion::WrongCall { .. })
        }
    };
    let function =
        SECRET_FUNCTIONS.iter().find(|function| is_one_of(name, &[function.name])).filter(is_meant);
    if is_in_our_schema || function.is_some() {
        search.note_command();
        search.calls_our_function = true;
        search.is_indirect |= !is_one_of(name, FUNCTION_NAMES);
    }
    function
}

/// Whether the name that has just been read in an argument stands for a value. It could also be that of a function, a
/// parameter or a type.
pub(super) fn is_variable(at: &Position, name: &[u8]) -> bool {
    let is_introduced = |next: SqlToken| match next.kind {
        TokenKind::Symbol(b':') => at.text[next.range.start..].starts_with(b":="),
        TokenKind::Symbol(b'[') => is_one_of(name, &["array"]),
        _ => next.is_literal() || at.is(&next, &["(", "="]),
    };
    !is_one_of(name, &["null", "as", "variadic", "text", "bytea"])
        && !at.follows(&[":", "as"])
        && !at.next_token().is_some_and(is_introduced)
}
