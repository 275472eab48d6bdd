//! How many bytes a command wrote, and when.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Past this many samples, neighbours are joined.
const MAX_SAMPLES: usize = 50_000;

/// Nanoseconds since 1970, as in a file's times.
pub type Nanos = i64;

pub fn now() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as Nanos)
}

/// The periods in which a command wrote, oldest first. It wrote nothing at any other time.
///
/// The counts leave out what the command printed, and include what it wrote to its own pipes and
/// to files anywhere. So they are upper bounds on what it wrote to the project.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteLog {
    /// When the log begins.
    start: Nanos,
    samples: Vec<Sample>,
    /// Whether the command did anything at all. Deleting or renaming a file writes no bytes.
    pub was_active: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Sample {
    period: Range<Nanos>,
    /// [`WriteLog::UNKNOWN`] if the writes could not be counted.
    bytes: u64,
}

impl WriteLog {
    /// The count for a period in which the command may have written anything.
    pub const UNKNOWN: u64 = u64::MAX;

    pub fn starting_at(start: Nanos) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn unknown(period: Range<Nanos>) -> Self {
        let (start, samples) = (period.start, vec![Sample { period, bytes: Self::UNKNOWN }]);
        Self { start, samples, was_active: true }
    }

    pub fn start(&self) -> Nanos {
        self.start
    }

    /// The same stretch of time without the counts.
    pub fn into_unknown(self) -> Self {
        Self::unknown(self.start..self.samples.last().map_or(self.start, |last| last.period.end))
    }

    /// Adds a period that follows all the others.
    pub fn push(&mut self, period: Range<Nanos>, bytes: u64) {
        if bytes > 0 {
            self.samples.push(Sample { period, bytes });
        }
        if self.samples.len() > MAX_SAMPLES {
            let join = |pair: &[Sample]| Sample {
                period: pair[0].period.start..pair[pair.len() - 1].period.end,
                bytes: total(pair),
            };
            self.samples = self.samples.chunks(2).map(join).collect();
        }
    }

    /// Forgets all that was written before `time`.
    pub fn forget_before(&mut self, time: Nanos) {
        self.start = self.start.max(time);
        self.samples.retain(|sample| sample.period.end >= time);
        self.samples.iter_mut().for_each(|it| it.period.start = it.period.start.max(time));
    }

    /// The most that can have been written in `period`.
    pub fn bytes_in(&self, period: Range<Nanos>) -> u64 {
        total(self.touching(period))
    }

    /// Whether some stretch of `period` saw a number of bytes that lies in `amount`.
    pub fn wrote_just(&self, amount: Range<u64>, period: Range<Nanos>) -> bool {
        let samples = self.touching(period);
        (0..samples.len()).any(|first| {
            (first..samples.len()).any(|last| amount.contains(&total(&samples[first..=last])))
        })
    }

    /// The length of all its periods together.
    pub fn busy_time(&self) -> Duration {
        let lengths =
            self.samples.iter().map(|sample| sample.period.end.abs_diff(sample.period.start));
        lengths.map(Duration::from_nanos).sum()
    }

    fn touching(&self, period: Range<Nanos>) -> &[Sample] {
        let later = &self.samples
            [self.samples.partition_point(|sample| sample.period.end < period.start)..];
        &later[..later.partition_point(|sample| sample.period.start <= period.end)]
    }
}

fn total(samples: &[Sample]) -> u64 {
    samples.iter().fold(0, |sum, sample| sum.saturating_add(sample.bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_stay_upper_bounds_when_samples_are_joined() {
        let mut log = WriteLog::default();
        (0..3 * MAX_SAMPLES as i64).for_each(|n| log.push(n * 10..n * 10 + 5, 2));
        assert!(log.samples.len() <= MAX_SAMPLES);
        assert_eq!(log.bytes_in(0..Nanos::MAX), 6 * MAX_SAMPLES as u64);
        assert!(log.bytes_in(101..102) >= 2);
    }

    #[test]
    fn finds_an_amount_that_was_written_over_several_samples() {
        let mut log = WriteLog::default();
        [(0, 7), (10, 40), (20, 2), (30, WriteLog::UNKNOWN)]
            .into_iter()
            .for_each(|(start, bytes)| log.push(start..start + 10, bytes));
        assert!(log.wrote_just(42..43, 0..40));
        assert!(!log.wrote_just(9..10, 0..40) && !log.wrote_just(42..43, 25..40));
        assert_eq!((log.bytes_in(35..36), log.bytes_in(41..50)), (WriteLog::UNKNOWN, 0));
    }
}
