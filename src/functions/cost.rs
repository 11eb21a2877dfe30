//! `scram.cost`, `scram.calibrate` and `scram.clients`, which help to choose an iteration count.
//!
//! The first two time short derivations in the server's own code and in ours, and scale the result.

use std::time::Duration;

use scram_core::base::{ReserveOrFail, check_for_interrupts};
use scram_core::scram::drivers::{self, DRIVERS};
use scram_core::scram::{Cost, Iterations, rounded};
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::gather::arguments;
use crate::pg::crypto;
use crate::pg::runtime::message;
use crate::pg::sql::{Array, Interval, SetOf};

/// The default of `cost`'s argument, as `sql/pg_scram.sql` has it.
const USUAL_COUNTS: [i32; 6] = [1, 1024, 4096, 15_000, 100_000, 600_000];

/// Half a second is long enough to even out a shared host, and still gives an answer within a
/// second.
fn postgres_cost() -> Cost {
    Cost::measure(Duration::from_millis(500), |count| {
        check_for_interrupts();
        crypto::derive_in_server(count.get());
    })
}

use crate::pg::sql::row;

row! {
    pub struct CountCost {
        iterations: i32,
        postgres_ms: f64,
        native_ms: f64,
        logins_per_core_second: f64,
        refused_by: Vec<&'static str>,
    }

    pub struct DriverRow {
        client: &'static str,
        versions: &'static str,
        min_iterations: i32,
        max_iterations: Option<i32>,
        note: &'static str,
        source: &'static str,
    }
}

pub fn cost(iterations: Array<i32>) -> Result<SetOf<'static, CountCost>> {
    let settings = Settings::get()?;
    let iterations = arguments::limited(iterations)?;
    // A low maximum should shorten the usual table, not fail it.
    let is_usual = iterations.iter().eq(USUAL_COUNTS.map(Some));
    let mut counts = Vec::new();
    for count in iterations.iter().filter(|&count| !is_usual || count <= Some(settings.max)) {
        counts.push_or_fail(settings.count(arguments::required(count, "a count")?)?.get());
    }
    let kernel = settings.kernel()?;
    let postgres = postgres_cost();
    let native = Cost::measure(Duration::from_millis(20), |count| {
        drop(std::hint::black_box(kernel.derive(b"sample", &[0; 16], count)))
    });
    Ok(SetOf::new(counts.into_iter().map(move |count| CountCost {
        iterations: count,
        postgres_ms: rounded(postgres.ms(count)),
        native_ms: rounded(native.ms(count)),
        logins_per_core_second: rounded(1000.0 / postgres.ms(count)),
        refused_by: drivers::refusing(count),
    })))
}

pub fn calibrate(Interval { seconds }: Interval, ceiling: i32) -> Result<i32> {
    if seconds <= 0.0 {
        return Err(Error::invalid(
            "target must be positive",
            "Pass a length of time, such as '100 ms'.",
        ));
    }
    let ceiling = Iterations::new(ceiling, i32::MAX)?.get().min(Settings::get()?.max);
    let postgres = postgres_cost();
    let count = postgres.count_for(Duration::from_secs_f64(seconds));
    if count > ceiling {
        message::notice(
            &format!(
                "the target needs {count} iterations; it is held to {ceiling}, which takes {} ms",
                rounded(postgres.ms(ceiling))
            ),
            Some(
                "The ceiling and pg_scram.max_iterations bound the result. See scram.clients before raising them.",
            ),
        );
    }
    Ok(count.min(ceiling))
}

pub fn clients() -> Result<SetOf<'static, DriverRow>> {
    Ok(SetOf::new(DRIVERS.iter().map(|client| DriverRow {
        client: client.name,
        versions: client.versions,
        min_iterations: client.min,
        max_iterations: client.max,
        note: client.note,
        source: client.source,
    })))
}
