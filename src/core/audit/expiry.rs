//! Passwords that have run out, or soon will.

use super::{Code, Finding, Severity, Snapshot};

const DAY: i64 = 86_400_000_000;
const SOON: i64 = 14 * DAY;

pub fn check(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    const FIX: &str = "Change the password and its date with scram.set_password(), extend the date \
                       with ALTER ROLE ... VALID UNTIL, or drop the role if it is unused.";
    for (_, role) in snapshot.directory.audited().filter(|(_, role)| role.can_login) {
        let Some(left) = role.valid_until.map(|end| end.saturating_sub(snapshot.now)) else {
            continue;
        };
        let (code, severity, detail) = match left {
            _ if role.is_expired => (
                Code::Expired,
                Severity::Low,
                "VALID UNTIL has passed: password logins fail.".into(),
            ),
            ..=SOON => {
                let days = left / DAY + 1;
                let unit = if days == 1 { "day" } else { "days" };
                (
                    Code::ExpiresSoon,
                    Severity::Info,
                    format!("VALID UNTIL is under {days} {unit} away."),
                )
            }
            _ => continue,
        };
        findings.push(Finding::new(code, severity, detail, FIX).of_role(role));
    }
}
