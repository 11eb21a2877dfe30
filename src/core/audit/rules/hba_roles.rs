//! Rules about what pg_hba means for roles that have an md5 secret or no secret.
//!
//! A role is locked out if it reaches a line that refuses it and no line that admits it. If the
//! answer depends on a host name, the role is reported as not checked.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::table::Code;
use crate::audit::rules::{hba_lines, rotation};
use crate::audit::verdict::Verdict;
use crate::base::text::{counted, list_some};
use crate::base::{CollectOrFail, Name, ReserveOrFail, check_for_interrupts};
use crate::cluster::{Role, RoleId, Roles};
use crate::hba::{Access, HbaFile, LineKind, Method, Model};

const ACCEPT_MD5: &[LineKind] = &[LineKind::Password, LineKind::Md5];

const IGNORE_THE_SECRET: &[LineKind] = &[LineKind::Local, LineKind::Network];

/// Marks the expired roles that can still log in. VALID UNTIL applies only to methods that check
/// the stored secret.
pub fn note_who_bypasses_expiry(roles: &mut Roles, file: &HbaFile, databases: &[Name]) {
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
        return Some("The role is NOLOGIN, so it cannot log in.".into());
    }
    if role.is_expired {
        return Some("The role has expired, so it cannot log in with that password.".into());
    }
    Some(match context.model_for_roles()?.access(id).of_kinds(ACCEPT_MD5) {
        lines if lines.is_empty => "No pg_hba line accepts the role's password.".into(),
        lines if lines.is_sure => format!("The role is still let in by {}.", lines.label),
        lines => format!("The role may still be let in by {}.", lines.label),
    })
}

/// Each of the `chosen` roles, with the lines that it can reach.
fn accesses<'a>(
    context: &Context<'a>,
    chosen: impl Fn(RoleId, &Role) -> bool,
) -> impl Iterator<Item = (&'a Role, Rc<Access<'a>>)> {
    let roles = context.snapshot.roles.audited().filter(move |&(id, role)| chosen(id, role));
    roles.map_while(|(id, role)| Some((role, context.model_for_roles()?.access(id))))
}

/// The kinds of line that refuse a role, and the kinds that admit it.
#[derive(Clone, Copy)]
struct Barrier {
    refusing: &'static [LineKind],
    admitting: fn(&Role) -> &'static [LineKind],
}

/// Returns the findings for the `chosen` roles that are locked out, and the `not_checked` rows for
/// those that may be.
fn locked_out(
    context: &Context,
    chosen: impl Fn(RoleId, &Role) -> bool,
    Barrier { refusing, admitting }: Barrier,
    finding: impl Fn(&Role, &Access) -> Option<Finding>,
) -> (Vec<Finding>, Vec<Finding>) {
    let mut findings = Vec::new();
    let mut undecided = Vec::new();
    for (role, access) in accesses(context, chosen) {
        let refusing = access.of_kinds(refusing);
        let admitting = access.of_kinds(admitting(role));
        if refusing.is_empty || admitting.is_sure {
            continue;
        }
        if admitting.is_empty {
            findings
                .reserve_or_fail(1)
                .extend(finding(role, &access).map(|f| f.of_object(&refusing.label).of_role(role)));
        } else {
            undecided.push_or_fail(&role.name);
        }
    }
    let not_checked = (!undecided.is_empty()).then(|| {
        let names = list_some(&undecided, undecided.len(), NAMES_SHOWN);
        Finding::not_checked(
            format!(
                "Whether these roles can log in depends on a host name, samehost or samenet in \
                 pg_hba, which pg_scram does not resolve: {names}."
            ),
            "Try to log in as them, or give them SCRAM verifiers.",
        )
    });
    (findings, hba_lines::unchecked(context.snapshot).chain(not_checked).collect_or_fail())
}

pub(crate) fn no_password(context: &Context) -> Verdict {
    let admitting =
        |role: &Role| if role.is_bootstrap() { IGNORE_THE_SECRET } else { &[LineKind::Network] };
    let roles = &context.snapshot.roles;
    let chosen =
        |id, role: &Role| role.can_login && role.secret.is_none() && !rotation::is_idle(roles, id);
    let (findings, unchecked) = locked_out(
        context,
        chosen,
        Barrier { refusing: LineKind::WITH_SECRET, admitting },
        |role, access| {
            let detail = match access.of_kinds(&[LineKind::Local]) {
                local if local.is_empty => {
                    "The role cannot log in, because it has no password and all its pg_hba lines \
                 require one."
                        .into()
                }
                local => {
                    format!(
                        "The role has no password, so it can log in only on the Unix socket, by {}.",
                        local.label
                    )
                }
            };
            let fix = "Give the role a password with scram.set_password(), or make it NOLOGIN.";
            let finding = Finding::new(Code::NoPassword, Severity::Info, detail, fix);
            Some(rotation::for_both_logins(finding, roles, role))
        },
    );
    Verdict::with_unchecked(findings, unchecked)
}

const REHASH: &str =
    "Call scram.rehash() with the role's password, which stays the same. No reload is needed.";
const MD5_AT_SCRAM: Barrier = Barrier { refusing: &[LineKind::Scram], admitting: |_| ACCEPT_MD5 };

fn has_md5(_: RoleId, role: &Role) -> bool {
    role.has_md5()
}

pub(crate) fn lockout(context: &Context) -> Verdict {
    const DETAIL: &str = "The role cannot log in with its password, because its secret is md5 and its pg_hba lines \
         require SCRAM.";
    let (findings, unchecked) = locked_out(context, has_md5, MD5_AT_SCRAM, |_, access| {
        let finding = Finding::new(Code::HbaLockout, Severity::High, DETAIL, REHASH);
        Some(match access.of_kinds(IGNORE_THE_SECRET) {
            others if others.is_empty => finding,
            others => Finding {
                detail: format!("{DETAIL} Without a password, it reaches {}.", others.label).into(),
                ..finding
            },
        })
    });
    Verdict::with_unchecked(findings, unchecked)
}

/// A number of roles, and the names of the first few.
#[derive(Default)]
struct SomeRoles<'a> {
    count: usize,
    names: Vec<&'a Name>,
}

impl<'a> SomeRoles<'a> {
    fn add(&mut self, count: usize, names: &[&'a Name]) {
        self.count += count;
        self.names.extend(names.iter().take(NAMES_SHOWN - self.names.len()));
    }
}

/// Roles that reach the same shared lines. `access` is that of any one of them.
struct Alike<'a> {
    access: Rc<Access<'a>>,
    roles: SomeRoles<'a>,
}

pub(crate) fn partial_lockout(context: &Context) -> Verdict {
    let lines = &context.snapshot.hba.lines;
    let refused = refused_by_line(context).into_iter().filter(|(_, roles)| roles.count > 0);
    let findings = refused.map(|(line, SomeRoles { count, names })| {
        let md5_roles = counted(count, "md5 role");
        let detail = format!(
            "The line requires SCRAM, so it refuses {md5_roles} that another line accepts: {}.",
            list_some(names, count, NAMES_SHOWN)
        );
        Finding::new(Code::HbaPartialLockout, Severity::Medium, detail, REHASH)
            .of_lines(&[&lines[line]])
    });
    let (_, unchecked) = locked_out(context, has_md5, MD5_AT_SCRAM, |_, _| None);
    Verdict::with_unchecked(findings, unchecked)
}

/// For each SCRAM line, the md5 roles that reach it and that some other line accepts. Counting each
/// role at each shared line would take quadratic time, so roles that are alike are counted
/// together.
fn refused_by_line<'a>(context: &Context<'a>) -> BTreeMap<usize, SomeRoles<'a>> {
    let lines = &context.snapshot.hba.lines;
    let is_scram = |line: &&usize| lines[**line].method == Method::Scram;
    let mut by_line: BTreeMap<usize, SomeRoles> = BTreeMap::new();
    let mut alike = HashMap::new();
    for (role, access) in
        accesses(context, |_, role| role.has_md5() && role.can_login && !role.is_expired)
    {
        if !access.of_kinds(ACCEPT_MD5).is_sure {
            continue;
        }
        for &line in access.own().iter().filter(is_scram) {
            by_line.entry(line).or_default().add(1, &[&role.name]);
        }
        let entry =
            alike.reserve_or_fail(1).entry((access.shared().as_ptr(), access.hidden().as_ptr()));
        entry.or_insert(Alike { access, roles: SomeRoles::default() }).roles.add(1, &[&role.name]);
    }

    let mut alike: Vec<Alike> = alike.into_values().collect_or_fail();
    alike.sort_unstable_by_key(|set| (set.access.shared().as_ptr(), set.roles.names[0].as_bytes()));
    for sets in alike.chunk_by(|a, b| std::ptr::eq(a.access.shared(), b.access.shared())) {
        let total: usize = sets.iter().map(|set| set.roles.count).sum();
        let mut hidden_from: HashMap<usize, usize> = HashMap::new();
        for set in sets {
            for &line in set.access.hidden() {
                *hidden_from.reserve_or_fail(1).entry(line).or_default() += set.roles.count;
            }
        }
        for line in sets[0].access.shared().iter().filter(is_scram) {
            check_for_interrupts();
            let reaching =
                sets.iter().filter(|set| set.access.hidden().binary_search(line).is_err());
            let names: Vec<&Name> = reaching
                .flat_map(|set| set.roles.names.iter().copied())
                .take(NAMES_SHOWN)
                .collect();
            by_line
                .entry(*line)
                .or_default()
                .add(total - hidden_from.get(line).unwrap_or(&0), &names);
        }
    }
    by_line
}
