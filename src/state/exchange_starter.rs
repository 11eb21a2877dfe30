//! Starts the worker of a standby's exchange whenever that is due.
//!
//! The writer calls it once a second. The exchange has a process of its own, so that no upstream server can hold up
//! the writer. Of a series of equal failures, only the first is logged.

use scram_core::Error;
use scram_core::base::time::microseconds;
use scram_core::sharing::{APPLICATION_NAME, Event, Schedule, faults};

use crate::catalog::settings::sharing;
use crate::pg::runtime::message;
use crate::pg::sessions::{self, Walreceiver};
use crate::pg::worker::DynamicWorker;
use crate::state::{exchange, login_record};

#[derive(Default)]
pub struct Starter {
    schedule: Schedule,
    /// The worker, and how many exchanges had ended when it was started.
    running: Option<(DynamicWorker, u64)>,
    walreceiver: Option<Walreceiver>,
    standbys: i64,
    logged_fault: Option<Error>,
}

impl Starter {
    pub fn note(&mut self, event: Event) {
        self.schedule.note(event, interval());
    }

    pub fn tick(&mut self) {
        if let Some((_, ended)) = self.running.take_if(|(worker, _)| worker.has_ended()) {
            self.finish((exchange::count_ended() == ended).then(faults::worker_failed));
        }
        if !exchange::is_on() || !login_record::is_on() {
            return;
        }
        self.watch_cluster();
        if self.running.is_none()
            && self.schedule.begin_if_due(login_record::steady_time(), interval())
        {
            let ended = exchange::count_ended();
            match DynamicWorker::start(APPLICATION_NAME, "pg_scram_exchange_records") {
                Some(worker) => self.running = Some((worker, ended)),
                None => self.finish(Some(faults::no_worker())),
            }
        }
    }

    fn watch_cluster(&mut self) {
        let (walreceiver, standbys) = (sessions::walreceiver(), sessions::standbys_checksum());
        let has_new_upstream = std::mem::replace(&mut self.walreceiver, walreceiver) != walreceiver
            && walreceiver.is_some();
        if has_new_upstream {
            exchange::forget_upstream();
        }
        if std::mem::replace(&mut self.standbys, standbys) != standbys || has_new_upstream {
            self.note(Event::ClusterChanged);
        }
        exchange::take_from_below().inspect(|&event| self.note(event));
    }

    /// `fault` is one that the worker could not note by itself.
    fn finish(&mut self, fault: Option<Error>) {
        if let Some(fault) = &fault {
            exchange::note_end(Some(fault));
        }
        let fault = exchange::fault();
        self.schedule.finish(fault.is_none(), interval());
        match &fault {
            _ if fault == self.logged_fault || !exchange::is_on() => {}
            Some(fault) => message::log(&format!(
                "could not exchange login records: {}. {}",
                fault.message, fault.hint
            )),
            None => message::log("login records are exchanged again"),
        }
        self.logged_fault = fault;
    }
}

fn interval() -> u64 {
    microseconds(sharing::interval_seconds())
}
