//! What a count costs, and which clients take it.

use std::time::Duration;

use scram_core::clients::{self, CLIENTS};
use scram_core::cost::{Cost, rounded};
use scram_core::{Error, Iterations, Result};

use crate::inputs;
use crate::pg::{self, Call, Cell, Reply, crypto, message};
use crate::settings::Settings;

/// The default of `cost`'s argument, as `sql/pg_scram.sql` has it.
const USUAL_COUNTS: [i32; 6] = [1, 1024, 4096, 15_000, 100_000, 600_000];

/// Sampled for long enough to even out a shared host, and still to answer within a second.
fn postgres_cost() -> Cost {
    Cost::measure(Duration::from_millis(500), |count| {
        pg::poll();
        crypto::derive_in_server(count.get());
    })
}

pub fn cost(call: &Call) -> Result<Reply> {
    let settings = Settings::get();
    let mut counts = call.ints(0)?.unwrap_or_default();
    // A low maximum should shorten the usual table, not fail it.
    if counts == USUAL_COUNTS.map(Some) {
        counts.retain(|&count| count <= Some(settings.max));
    }
    let check = |count| settings.count(inputs::required(count, "a count")?).map(Iterations::get);
    let counts: Vec<i32> = counts.into_iter().map(check).collect::<Result<_>>()?;
    let engine = settings.engine()?;
    let postgres = postgres_cost();
    let native = Cost::measure(Duration::from_millis(20), |count| {
        drop(std::hint::black_box(engine.derive(b"sample", &[0; 16], count)))
    });
    call.rows(|rows| {
        counts.into_iter().try_for_each(|count| {
            rows.push(&[
                Cell::Int(count),
                Cell::Float(rounded(postgres.ms(count))),
                Cell::Float(rounded(native.ms(count))),
                Cell::Float(rounded(1000.0 / postgres.ms(count))),
                Cell::Texts(&clients::refusing(count)),
            ])
        })
    })
}

pub fn calibrate(call: &Call) -> Result<Reply> {
    let (Some(seconds), Some(ceiling)) = (call.seconds(0), call.int(1)) else {
        return Ok(Reply::NULL);
    };
    if seconds <= 0.0 {
        return Err(Error::invalid(
            "target must be positive",
            "Pass a length of time, such as '100 ms'.",
        ));
    }
    let ceiling = Iterations::new(ceiling, i32::MAX)?.get().min(Settings::get().max);
    let postgres = postgres_cost();
    let count = postgres.count_for(Duration::from_secs_f64(seconds));
    if count > ceiling {
        message::notice(
            &format!(
                "the target needs {count} iterations; held to {ceiling}, which takes {} ms",
                rounded(postgres.ms(ceiling))
            ),
            Some(
                "The ceiling and pg_scram.max_iterations bound the result. See scram.clients before raising them.",
            ),
        );
    }
    Ok(Cell::Int(count.min(ceiling)).into())
}

pub fn clients(call: &Call) -> Result<Reply> {
    call.rows(|rows| {
        CLIENTS.iter().try_for_each(|client| {
            rows.push(&[
                Cell::Text(client.name),
                Cell::Text(client.versions),
                Cell::Int(client.min),
                Cell::maybe(client.max, Cell::Int),
                Cell::Text(client.note),
                Cell::Text(client.source),
            ])
        })
    })
}
