//! Rules about the lines of pg_hba that do nothing.
//!
//! An unreachable line often shows that the file does not do what its author meant. An unused one is a way
//! in that nobody needs.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::hba_lines::unchecked;
use crate::audit::rules::logins::usage_for_judging;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::time::span_of;
use crate::clients::Gap;
use crate::hba::{Line, Method, hiding_lines, line_label, takes_all_of};

/// Finding the lines that hide another takes a pass over the file, so it is done only this often.
const MOST_EXPLAINED: usize = 200;

pub(crate) fn unreachable(context: &Context) -> Verdict {
    let file = &context.snapshot.hba;
    let lines = || file.lines.iter().zip(context.reach());
    let dead = lines().enumerate().filter(|(_, (_, reach))| file.loads() && !reach.possibly);
    let findings = dead.enumerate().filter_map(|(count, (index, (line, _)))| {
        let earlier = lines().take(index).filter(|(_, reach)| reach.possibly).map(|(line, _)| line);
        let hiding = (count < MOST_EXPLAINED)
            .then(|| hiding_lines(file, &context.snapshot.roles, line, earlier));
        explain(line, hiding.as_deref())
    });
    Verdict::with_unchecked(findings, unchecked(context.snapshot))
}

fn explain(line: &Line, hiding: Option<&[&Line]>) -> Option<Finding> {
    const FIX: &str = "If the line is meant to apply, move it above the lines that take its clients, and \
                       try that with scram.dry_run(). Otherwise remove it.";
    let is_repeated_by = |other: &Line| other.authenticates_like(line) && takes_all_of(line, other);
    let mut severity = if line.method == Method::Reject { Severity::Medium } else { Severity::Low };
    let detail = match hiding {
        None => "Earlier lines take every connection that this line matches.".into(),
        Some([]) => "No connection can match this line.".into(),
        Some([.., last]) if is_repeated_by(last) && takes_all_of(last, line) => {
            severity = Severity::Low;
            format!("The line repeats {}.", last.label())
        }
        // Common images list loopback again below a line for every address.
        Some([only]) if line.is_for_this_machine() && only.authenticates_like(line) => return None,
        Some(lines) => format!(
            "Every connection that this line matches is taken earlier, by {}.",
            line_label(lines.iter().copied(), lines.len())
        ),
    };
    Some(Finding::new(Code::HbaUnreachable, severity, detail, FIX).of_lines(&[line]))
}

pub(crate) fn unused(context: &Context) -> Verdict {
    const FIX: &str = "Think of clients that come rarely, such as a standby after a failover. Then try \
                       the file without this line in scram.dry_run(), and remove it.";
    let usage = match usage_for_judging(context) {
        Ok(usage) => usage,
        Err(verdict) => return verdict,
    };
    let detail = format!(
        "The line lets in remote addresses, and no client has used it in {} of tracking.{}",
        span_of(usage.limits.unused_after),
        usage.describe_gaps(|gap| !matches!(gap, Gap::Young { .. }))
    );
    let lines = context.snapshot.hba.lines.iter().zip(context.reach()).zip(&usage.line_uses);
    let unused = lines.filter(|((line, reach), line_use)| {
        let lets_in = line.method != Method::Reject && !line.is_for_this_machine();
        lets_in && reach.possibly && line_use.clients == 0
    });
    let findings = unused.map(|((line, _), _)| {
        Finding::new(Code::HbaUnused, Severity::Low, detail.clone(), FIX).of_lines(&[line])
    });
    Verdict::with_unchecked(findings, unchecked(context.snapshot))
}
