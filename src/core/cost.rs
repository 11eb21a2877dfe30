//! The time of a derivation, measured on a sample and scaled.

use std::time::{Duration, Instant};

use crate::Iterations;
use crate::pbkdf2::Engine;

fn sample(count: i32) -> Iterations {
    Iterations::new(count, count).expect("a sample has at least one iteration")
}

/// The seconds that one iteration takes when all lanes are busy.
pub fn batch_seconds(engine: Engine) -> f64 {
    const SAMPLE: i32 = 1024;
    let lanes = engine.kernel.width();
    let mut output = vec![0; 32 * lanes];
    let time = |_| {
        let start = Instant::now();
        engine.fill(b"sample", b"salt", sample(SAMPLE), std::hint::black_box(&mut output));
        start.elapsed()
    };
    (0..3).map(time).min().unwrap_or_default().as_secs_f64() / f64::from(SAMPLE) / lanes as f64
}

/// A straight line through two measurements.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    first_ms: f64,
    further_ms: f64,
}

impl Cost {
    /// Times `derive`, which runs the number of iterations that it is given.
    pub fn measure(mut derive: impl FnMut(Iterations)) -> Self {
        // Far shorter than the scheduler's slice, so that most runs are whole even on a busy server.
        const SAMPLE: i32 = 512;
        // The median: an interrupted run must not count, and nor must a lucky one.
        let mut median_ms = |count| {
            let mut times = [(); 121].map(|()| {
                let start = Instant::now();
                derive(sample(count));
                start.elapsed()
            });
            times.sort_unstable();
            times[times.len() / 2].as_secs_f64() * 1e3
        };
        let sample_ms = median_ms(SAMPLE);
        let first_ms = median_ms(1).min(sample_ms / 2.0);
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
    fn count_and_time_are_inverse() {
        let cost = Cost { first_ms: 2.0, further_ms: 0.25 };
        assert_eq!((cost.ms(1), cost.ms(393)), (2.0, 100.0));
        assert_eq!(cost.count_for(Duration::from_millis(100)), 393);
        assert_eq!(cost.count_for(Duration::from_nanos(1)), 1);
        assert_eq!(cost.count_for(Duration::MAX), i32::MAX);
        assert_eq!((rounded(0.000_123_45), rounded(98_765.0)), (0.000_123, 98_800.0));
    }
}
