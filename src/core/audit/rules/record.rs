//! The rule `record_inactive`: what keeps the login record from being saved, shared or read.

use crate::Error;
use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::logins::NO_RECORD;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::record::Storage;

pub(crate) fn record_inactive(context: &Context) -> Verdict {
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    let imports = usage.imports_fault.as_deref().map(imports_are_lost);
    let sharing = usage.sharing_fault.as_ref().map(exchange_is_failing);
    // An exchange would bring the key.
    let key = usage.key_fault.as_ref().filter(|_| sharing.is_none()).map(key_is_missing);
    Verdict::of([storage_is_failing(usage.storage), imports, sharing, key].into_iter().flatten())
}

fn imports_are_lost(fault: &str) -> Finding {
    let detail = format!(
        "The records of the other servers are not known: {fault}. So the dry run, rotations and rehash \
         at login raise an error."
    );
    let fix = "If the file is damaged, import the logins of the other servers again, or delete it if there \
               are none. Otherwise let the server's operating system user read it.";
    Finding::new(Code::RecordInactive, Severity::Medium, detail, fix).of_object("pg_scram.imports")
}

fn exchange_is_failing(fault: &Error) -> Finding {
    let detail = format!(
        "This standby cannot exchange login records with its upstream server: {}. A reload makes it \
         try again at once.",
        fault.message
    );
    let fix = fault.hint.clone();
    Finding::new(Code::RecordInactive, Severity::Medium, detail, fix).of_object("primary_conninfo")
}

fn key_is_missing(fault: &Error) -> Finding {
    let detail = format!(
        "This server does not have the cluster's key: {}. So it can exchange no ticket, and the servers \
         cannot check each other's tags.",
        fault.message
    );
    Finding::new(Code::RecordInactive, Severity::Low, detail, fault.hint.clone())
        .of_object("pg_scram.key")
}

fn storage_is_failing(storage: Storage) -> Option<Finding> {
    let finding = |detail, fix| Finding::new(Code::RecordInactive, Severity::Medium, detail, fix);
    match storage {
        Storage::Working => None,
        Storage::Failing => Some(finding(
            "The login record cannot be saved, so a restart would lose its latest logins.",
            "Look for the cause in the server's log. Directory pg_stat must be writable and have \
             free space. Saving resumes by itself.",
        )),
        Storage::NoWriter => Some(finding(
            "The login record's background writer is not running. So no role can become unused, and \
             a crash loses all logins since the last save.",
            "If the server's log says \"too many background workers\", raise max_worker_processes and \
             restart.",
        )),
        Storage::NotLoaded => Some(finding(
            "The login record lacks the logins in its file. To protect that file, nothing is being \
             saved, so a restart loses all logins since the last start.",
            "Look for the cause in the server's log, correct it, and restart the server.",
        )),
    }
}
