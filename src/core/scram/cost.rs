//! Estimates how long a derivation takes.
//!
//! The time grows linearly with the count. So many short derivations are timed at two counts, and a
//! straight line is drawn through the results.

use std::time::{Duration, Instant};

use crate::scram::iterations::Iterations;
use crate::scram::pbkdf2::kernel::Kernel;

fn sample(count: i32) -> Iterations {
    Iterations::new(count, count).expect("a sample has at least one iteration")
}

/// The seconds that one iteration takes when all lanes are busy.
pub fn batch_seconds(kernel: Kernel) -> f64 {
    const SAMPLE: i32 = 1024;
    let lanes = kernel.width();
    let mut output = vec![0; 32 * lanes];
    let time = |_| {
        let start = Instant::now();
        kernel.fill(b"sample", b"salt", sample(SAMPLE), std::hint::black_box(&mut output));
        start.elapsed()
    };
    (0..3).map(time).min().unwrap_or_default().as_secs_f64() / f64::from(SAMPLE) / lanes as f64
}

/// The mean of the runs that the scheduler did not interrupt. A core that is shared with another
/// guest alternates between two speeds, and a median would report only one of them.
fn typical_ms(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    let longest_whole = times[times.len() / 2] * 2;
    times.retain(|&time| time <= longest_whole);
    times.iter().sum::<Duration>().as_secs_f64() * 1e3 / times.len() as f64
}

/// A straight line through two measurements.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    first_ms: f64,
    further_ms: f64,
}

impl Cost {
    /// Times `derive`, which runs the number of iterations that it is given, for about `window`.
    pub fn measure(window: Duration, mut derive: impl FnMut(Iterations)) -> Self {
        // This is far shorter than the scheduler's time slice, so most runs are not interrupted.
        const SAMPLE: i32 = 512;
        const FEWEST_RUNS: usize = 15;
        let mut time = |count| {
            let start = Instant::now();
            derive(sample(count));
            start.elapsed()
        };
        let start = Instant::now();
        let mut samples = Vec::new();
        let mut firsts = Vec::new();
        while samples.len() < FEWEST_RUNS || start.elapsed() < window {
            samples.push(time(SAMPLE));
            firsts.push(time(1));
        }
        let sample_ms = typical_ms(samples);
        let first_ms = typical_ms(firsts).min(sample_ms / 2.0);
        Self { first_ms, further_ms: (sample_ms - first_ms) / f64::from(SAMPLE - 1) }
    }

    pub fn ms(self, count: i32) -> f64 {
        self.first_ms + self.further_ms * f64::from(count - 1)
    }

    /// The count that takes `target`; at least 1.
    pub fn count_for(self, target: Duration) -> i32 {
        (((target.as_secs_f64() * 1e3 - self.first_ms) / self.further_ms + 1.0) as i32).max(1)
    }
}

/// Three significant digits, which is all that a sample supports.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typical_time_blends_two_speeds_and_drops_interruptions() {
        let times = [1000, 1500, 9000, 1000, 1500, 1000, 1000, 1500, 1500, 40_000];
        assert_eq!(typical_ms(times.map(Duration::from_micros).into()), 1.25);
    }

    #[test]
    fn count_and_time_are_inverse() {
        let cost = Cost { first_ms: 2.0, further_ms: 0.25 };
        assert_eq!((cost.ms(1), cost.ms(393)), (2.0, 100.0));
        assert_eq!(cost.count_for(Duration::from_millis(100)), 393);
        assert_eq!(cost.count_for(Duration::from_nanos(1)), 1);
        assert_eq!(cost.count_for(Duration::MAX), i32::MAX);
        assert_eq!((rounded(0.000_123_45), rounded(98_765.0)), (0.000_123, 98_800.0));
    }
}
