//! Rules about what pg_hba means for roles with md5 or no secret.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::base::name::Name;
use crate::base::text::list_some;
use crate::cluster::roles::{Role, RoleId, Roles};
use crate::hba::access::Access;
use crate::hba::file::File;
use crate::hba::line::Kind;
use crate::hba::method::Method;
use crate::hba::model::Model;

const TAKE_MD5: &[Kind] = &[Kind::Password, Kind::Md5];
const WANT_A_SECRET: &[Kind] = &[Kind::Password, Kind::Md5, Kind::Scram];
const IGNORE_THE_SECRET: &[Kind] = &[Kind::Local, Kind::Network];

/// VALID UNTIL binds only the methods that check the stored secret.
pub fn note_who_bypasses_expiry(roles: &mut Roles, file: &File, databases: &[Name]) {
    let mut ids: Vec<RoleId> = roles.expired_logins().collect_or_fail();
    if file.loads() && !ids.is_empty() {
        let model = Model::new(file, roles, databases);
        ids.retain(|&id| !model.access(id).of_kinds(IGNORE_THE_SECRET).is_empty);
    }
    ids.into_iter().for_each(|id| roles[id].bypasses_expiry = true);
}

/// A sentence on whether an md5 role's secret still logs in.
pub(crate) fn md5_routes(context: &Context, id: RoleId, role: &Role) -> Option<String> {
    if !role.can_login {
        return Some("It is NOLOGIN, so it is not let in.".into());
    }
    if role.is_expired {
        return Some("It has expired, so it is not let in with that password.".into());
    }
    Some(match context.model_for_roles()?.access(id).of_kinds(TAKE_MD5) {
        lines if lines.is_empty => "No pg_hba line takes its password.".into(),
        lines if lines.is_sure => format!("It is still let in by {}.", lines.label),
        lines => format!("It may still be let in by {}.", lines.label),
    })
}

/// Each of the `chosen` roles, with the lines that it can reach.
fn accesses<'a>(
    context: &Context<'a>,
    chosen: fn(&Role) -> bool,
) -> impl Iterator<Item = (&'a Role, Rc<Access<'a>>)> {
    let roles = context.snapshot.roles.audited().filter(move |(_, role)| chosen(role));
    roles.map_while(|(id, role)| Some((role, context.model_for_roles()?.access(id))))
}

/// The lines that refuse a role, and those that admit it.
type Barrier = (&'static [Kind], fn(&Role) -> &'static [Kind]);

/// Roles that reach a line that is `refusing`, and none that is `admitting`. Those for which that
/// is in doubt make a gap.
fn shut_out(
    context: &Context,
    chosen: fn(&Role) -> bool,
    (refusing, admitting): Barrier,
    finding: impl Fn(&Access) -> Option<Finding>,
) -> (Vec<Finding>, Vec<Finding>) {
    let (mut findings, mut undecided) = (Vec::new(), Vec::new());
    for (role, access) in accesses(context, chosen) {
        let (refusing, admitting) = (access.of_kinds(refusing), access.of_kinds(admitting(role)));
        if refusing.is_empty || admitting.is_sure {
            continue;
        }
        if admitting.is_empty {
            findings
                .reserve_or_fail(1)
                .extend(finding(&access).map(|f| f.of_object(&refusing.label).of_role(role)));
        } else {
            undecided.push_or_fail(&role.name);
        }
    }
    let not_checked = (!undecided.is_empty()).then(|| {
        let names = list_some(&undecided, undecided.len(), NAMES_SHOWN);
        Finding::not_checked(
            format!(
                "Whether these can log in hangs on host names or local networks in pg_hba: {names}."
            ),
            "Try a login, or give these roles SCRAM secrets.",
        )
    });
    (findings, hba_lines::unchecked(context.snapshot).chain(not_checked).collect_or_fail())
}

pub fn no_password(context: &Context) -> Verdict {
    let admitting = |role: &Role| match role.is_bootstrap() {
        true => IGNORE_THE_SECRET,
        false => &[Kind::Network],
    };
    let chosen = |role: &Role| role.can_login && role.secret.is_none();
    let (findings, unchecked) = shut_out(context, chosen, (WANT_A_SECRET, admitting), |access| {
        let detail = match access.of_kinds(&[Kind::Local]) {
            local if local.is_empty => {
                "It cannot log in: it has no password, and all its pg_hba lines want one.".into()
            }
            local => {
                format!("It has no password, so only the socket can let it in, by {}.", local.label)
            }
        };
        let fix = "Give it a password with scram.set_password(), or make it NOLOGIN.";
        Some(Finding::new(Code::NoPassword, Severity::Info, detail, fix))
    });
    Verdict::with_unchecked(findings, unchecked)
}

const REHASH: &str =
    "Run scram.rehash(), which needs the password and keeps it. No reload is needed.";
const MD5_AT_SCRAM: Barrier = (&[Kind::Scram], |_| TAKE_MD5);

pub fn lockout(context: &Context) -> Verdict {
    const DETAIL: &str =
        "It cannot log in with its password: its secret is md5, and its pg_hba lines want SCRAM.";
    let (findings, unchecked) = shut_out(context, Role::has_md5, MD5_AT_SCRAM, |access| {
        let finding = Finding::new(Code::HbaLockout, Severity::High, DETAIL, REHASH);
        Some(match access.of_kinds(IGNORE_THE_SECRET) {
            others if others.is_empty => finding,
            others => Finding {
                detail: format!("{DETAIL} Without the password it reaches {}.", others.label)
                    .into(),
                ..finding
            },
        })
    });
    Verdict::with_unchecked(findings, unchecked)
}

/// How many roles, and the first of them.
#[derive(Clone, Default)]
struct Victims<'a>(usize, Vec<&'a Name>);

impl<'a> Victims<'a> {
    fn add(&mut self, count: usize, names: &[&'a Name]) {
        self.0 += count;
        self.1.extend(names.iter().take(NAMES_SHOWN - self.1.len()));
    }
}

pub fn partial_lockout(context: &Context) -> Verdict {
    let lines = &context.snapshot.hba.lines;
    let is_scram = |line: &&usize| lines[**line].method == Method::Scram;
    let mut by_line: BTreeMap<usize, Victims> = BTreeMap::new();
    // Roles that reach the same lines for `all` are counted together, and then what each set of them
    // does not reach is taken off. Counting each role at each line would be quadratic.
    let (mut alike, mut position_of) = (Vec::<(Rc<Access>, Victims)>::new(), HashMap::new());
    for (role, access) in
        accesses(context, |role| role.has_md5() && role.can_login && !role.is_expired)
    {
        if !access.of_kinds(TAKE_MD5).is_sure {
            continue;
        }
        for &line in access.own().iter().filter(is_scram) {
            by_line.entry(line).or_default().add(1, &[&role.name]);
        }
        let key = (access.shared().as_ptr(), access.hidden().as_ptr());
        let position = *position_of.reserve_or_fail(1).entry(key).or_insert(alike.len());
        if position == alike.len() {
            alike.push_or_fail((access, Victims::default()));
        }
        alike[position].1.add(1, &[&role.name]);
    }
    alike.sort_unstable_by_key(|(access, victims)| {
        (access.shared().as_ptr(), victims.1[0].as_bytes())
    });
    for sets in alike.chunk_by(|(a, _), (b, _)| std::ptr::eq(a.shared(), b.shared())) {
        let total: usize = sets.iter().map(|(_, victims)| victims.0).sum();
        let mut spared: HashMap<usize, usize> = HashMap::new();
        for (access, victims) in sets {
            access
                .hidden()
                .iter()
                .for_each(|&line| *spared.reserve_or_fail(1).entry(line).or_default() += victims.0);
        }
        for line in sets[0].0.shared().iter().filter(is_scram) {
            check_for_interrupts();
            let reaching =
                sets.iter().filter(|(access, _)| access.hidden().binary_search(line).is_err());
            let names: Vec<&Name> =
                reaching.flat_map(|(_, v)| v.1.iter().copied()).take(NAMES_SHOWN).collect();
            by_line.entry(*line).or_default().add(total - spared.get(line).unwrap_or(&0), &names);
        }
    }
    let findings = by_line.into_iter().filter(|(_, victims)| victims.0 > 0).map(|(line, Victims(count, names))| {
        let (roles, names) = (if count == 1 { "role" } else { "roles" }, list_some(names, count, NAMES_SHOWN));
        let detail = format!("It wants SCRAM, so it refuses {count} md5 {roles} whose password another line takes: {names}.");
        Finding::new(Code::HbaPartialLockout, Severity::Medium, detail, REHASH).of_lines(&[&lines[line]])
    });
    Verdict::with_unchecked(findings, shut_out(context, Role::has_md5, MD5_AT_SCRAM, |_| None).1)
}
