//! Tells whether what a client showed at its last login would satisfy a pg_hba line.
//!
//! A client may also insist on its method, as with libpq's `channel_binding` and `require_auth`. The server
//! cannot see that, so even a weaker method leaves a doubt.

use crate::clients::{Client, Clients};
use crate::cluster::Role;
use crate::dry_run::conditions::Conditions;
use crate::dry_run::reason::Reason;
use crate::hba::{Line, Method, MethodResult, Transport};
use crate::record::{ClientEntry, Credential, options_tag};

/// What a client has shown.
#[derive(Clone, Copy)]
pub struct Replayed<'a> {
    pub client: &'a ClientEntry,
    pub has_used_scram: bool,
    /// The method of an attempt that has failed by another transport. The client may try that transport
    /// first.
    pub failed_otherwise: Option<Method>,
}

impl<'a> Replayed<'a> {
    pub fn new(client: &Client<'a>, clients: &Clients) -> Self {
        let failure_by = |&transport: &Transport| {
            let wanted = (client.record, client.role(), transport);
            let mut neighbours = clients.neighbours(client).iter();
            neighbours
                .find(|other| (other.record, other.role(), other.transport()) == wanted)?
                .failed_method
        };
        let failed_otherwise = client.transport().fallbacks().iter().find_map(failure_by);
        Self { client: client.entry, has_used_scram: client.has_used_scram, failed_otherwise }
    }
}

/// Which client certificate a line asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Certificate {
    Any,
    /// Its common name must be the role's name.
    OfRole,
    /// A map or its distinguished name decides, and the record keeps neither.
    ByOtherName,
}

impl Certificate {
    fn at(line: &Line) -> Option<Self> {
        if line.method != Method::Cert && line.option("clientcert")? != b"verify-full" {
            return Some(Self::Any);
        }
        let is_by_common_name = line.map().is_none() && line.option("clientname") != Some(b"DN");
        Some(if is_by_common_name { Self::OfRole } else { Self::ByOtherName })
    }

    /// The flag of [`Credential`] without which a client cannot have it.
    fn flag(self) -> u32 {
        match self {
            Self::OfRole => Credential::CERTIFICATE_NAMES_ROLE,
            Self::Any | Self::ByOtherName => Credential::HAS_CERTIFICATE,
        }
    }
}

impl Conditions<'_> {
    /// Why the client would fail, or might, if this line matched it.
    pub(super) fn at_line(&self, replayed: Replayed, role: &Role, line: &Line) -> Option<Reason> {
        let client = replayed.client;
        if let Some(reason) = self.for_any_client(role, line) {
            return Some(reason);
        }
        let by_secret = self.by_secret(client, role, line);
        if by_secret.is_some_and(Reason::is_definite) {
            return by_secret;
        }
        if line.map().is_some() && (self.maps_changed_since)(role, client.last_login) {
            return Some(Reason::OTHER_MAPS);
        }
        if client.is_unrecorded() {
            return self.without_record(client, role, line);
        }
        by_secret.or_else(|| self.by_method(replayed, role, line))
    }

    /// Why no client of the role can be sure to get in at this line.
    fn for_any_client(&self, role: &Role, line: &Line) -> Option<Reason> {
        match self.model.outcome(line, role) {
            MethodResult::Rejected => Some(Reason::REJECTED),
            MethodResult::NeedsScram => Some(Reason::NEEDS_SCRAM),
            MethodResult::NoPassword => Some(Reason::NO_PASSWORD),
            MethodResult::Expired => Some(Reason::EXPIRED),
            MethodResult::Unknown => Some(Reason::ODD_SECRET),
            MethodResult::NoMapping => Some(Reason::NO_MAPPING),
            // The client was mapped at its last login, and `at_line` asks whether that may have changed.
            MethodResult::Allowed | MethodResult::UnknownMap => {
                let is_refused = !self.tls.has_authority && Certificate::at(line).is_some();
                is_refused.then_some(Reason::NO_AUTHORITY)
            }
        }
    }

    /// Judges a client that gave the role's password last time, and would be asked for it again.
    fn by_secret(&self, client: &ClientEntry, role: &Role, line: &Line) -> Option<Reason> {
        let shown = client.credential;
        if !line.method.checks_secret() || !client.method().checks_secret() {
            None
        } else if shown.has(Credential::HAS_OTHER_KEY) {
            Some(Reason::OTHER_KEY)
        } else if self.tag_key.tag_of(role) == shown.secret_tag {
            None
        } else if shown.has(Credential::IS_OUTDATED) {
            Some(Reason::PASSWORD_CHANGED)
        } else {
            Some(Reason::OTHER_SECRET)
        }
    }

    fn by_method(&self, replayed: Replayed, role: &Role, line: &Line) -> Option<Reason> {
        let client = replayed.client;
        let before = client.method();
        let after = line.method.with(role.secret.as_ref());
        let options = line.options.iter().map(|(name, value)| (&name[..], &value[..]));
        let has_same_options = options_tag(options) == client.credential.options_tag;
        if after == Method::Gss && !self.offers(Transport::Gss) {
            return Some(Reason::NO_KEYTAB);
        }
        if before == after && has_same_options {
            return None;
        }
        let certificate = Certificate::at(line);
        if certificate.is_some_and(|certificate| !client.credential.has(certificate.flag())) {
            return Some(Reason::NO_CERTIFICATE);
        }
        if certificate == Some(Certificate::ByOtherName) {
            return Some(Reason::OTHER_OPTIONS);
        }
        match after {
            Method::Trust | Method::Cert if before.sends_request() => Some(Reason::MAY_INSIST),
            Method::Trust | Method::Cert => None,
            _ if before == after => (!after.checks_secret()).then_some(Reason::OTHER_OPTIONS),
            _ if !before.checks_secret() || !after.checks_secret() => Some(Reason::METHOD_CHANGED),
            Method::Scram => (!replayed.has_used_scram).then_some(Reason::NEW_TO_SCRAM),
            _ => Some(Reason::MAY_INSIST),
        }
    }

    /// Judges a session of which only one thing is known: that it got in when it started.
    fn without_record(&self, client: &ClientEntry, role: &Role, line: &Line) -> Option<Reason> {
        let may_differ = self.pg_hba_change.may_be_after(client.last_login)
            || (self.secret_changed_since)(role, client.last_login)
            || line.method.checks_secret() && client.credential.has(Credential::IS_OUTDATED);
        may_differ.then_some(Reason::UNRECORDED)
    }
}
