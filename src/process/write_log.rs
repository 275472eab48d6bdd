//! The record of how many bytes a command wrote, and when. The journal compares it with the changed
//! files to tell the command's changes from the user's.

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

/// The periods in which a command wrote, oldest first. The command wrote nothing at any other time.
///
/// The counts leave out what the command printed, and include what it wrote to its own pipes and to
/// files anywhere. So they are upper bounds on what it wrote to the project.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteLog {
    start: Nanos,
    end: Nanos,
    samples: Vec<Sample>,
    /// Whether the command did anything at all. Deleting or renaming a file writes no bytes.
    pub was_active: bool,
}

/// One period in which the command wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Sample {
    period: Range<Nanos>,
    /// The running total of bytes at the start and at the end of the period. The total grows by
    /// [`WriteLog::UNKNOWN`] if the writes could not be counted.
    bytes: Range<u128>,
    /// The running total of the periods' lengths, in nanoseconds, before and after this period.
    busy: Range<u64>,
    /// Whether only test runners and the like were at work, which edit no source file.
    by_runners: bool,
}

impl WriteLog {
    /// The count for a period in which the command may have written anything.
    pub const UNKNOWN: u64 = u64::MAX;

    pub fn starting_at(start: Nanos) -> Self {
        Self { start, ..Self::default() }
    }

    /// A log that says that the command may have written anything during `period`.
    pub fn unknown(period: Range<Nanos>) -> Self {
        let mut log = Self { was_active: true, ..Self::starting_at(period.start) };
        log.push(period, Self::UNKNOWN);
        log
    }

    pub fn start(&self) -> Nanos {
        self.start
    }

    /// The time from the start of the log to its last count.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.end.saturating_sub(self.start).max(0) as u64)
    }

    /// A log in which anything may have been written, from this log's start to its last write.
    pub fn into_unknown(self) -> Self {
        Self::unknown(self.start..self.samples.last().map_or(self.start, |last| last.period.end))
    }

    /// Adds a period that follows all the others.
    pub fn push(&mut self, period: Range<Nanos>, bytes: u64) {
        self.push_sample(period, bytes, false);
    }

    pub(super) fn push_sample(&mut self, period: Range<Nanos>, bytes: u64, by_runners: bool) {
        self.end = period.end;
        if bytes > 0 {
            let (count, time) =
                self.samples.last().map_or((0, 0), |it| (it.bytes.end, it.busy.end));
            let busy = time..time.saturating_add(period.end.abs_diff(period.start));
            self.samples.push(Sample {
                period,
                bytes: count..count + u128::from(bytes),
                busy,
                by_runners,
            });
        }
        if self.samples.len() > MAX_SAMPLES {
            let join = |pair: &[Sample]| {
                let (first, last) = (&pair[0], &pair[pair.len() - 1]);
                Sample {
                    period: first.period.start..last.period.end,
                    bytes: first.bytes.start..last.bytes.end,
                    busy: first.busy.start..last.busy.end,
                    by_runners: first.by_runners && last.by_runners,
                }
            };
            self.samples = self.samples.chunks(2).map(join).collect();
        }
    }

    /// Forgets all that was written before `time`.
    pub fn forget_before(&mut self, time: Nanos) {
        self.start = self.start.max(time);
        self.samples.retain(|sample| sample.period.end >= time);
        if let Some(first) = self.samples.first_mut().filter(|first| first.period.start < time) {
            first.busy.start =
                first.busy.end.min(first.busy.start + time.abs_diff(first.period.start));
            first.period.start = time;
        }
    }

    /// The most that can have been written in `period`.
    pub fn bytes_in(&self, period: Range<Nanos>) -> u64 {
        let samples = self.touching(period);
        let total = samples.first().zip(samples.last()).map(|(a, b)| b.bytes.end - a.bytes.start);
        total.unwrap_or(0).try_into().unwrap_or(Self::UNKNOWN)
    }

    /// Whether some run of consecutive samples in `period` adds up to a number of bytes within
    /// `amount`. For example, samples of 7, 40 and 2 bytes can account for 42 bytes, but not for 9.
    pub fn wrote_amount(&self, amount: Range<u64>, period: Range<Nanos>) -> bool {
        let samples = self.touching(period);
        samples.iter().any(|first| {
            let [least, past] =
                [amount.start, amount.end].map(|it| first.bytes.start + u128::from(it));
            let last = samples.get(samples.partition_point(|it| it.bytes.end < least));
            last.is_some_and(|last| last.bytes.end < past)
        })
    }

    /// Whether all that was written in `period` came from test runners and the like.
    pub fn is_by_runners(&self, period: Range<Nanos>) -> bool {
        let samples = self.touching(period);
        !samples.is_empty() && samples.iter().all(|sample| sample.by_runners)
    }

    /// The periods in which the command wrote, oldest first.
    pub fn periods(&self) -> impl Iterator<Item = Range<Nanos>> {
        self.samples.iter().map(|sample| sample.period.clone())
    }

    /// The total length of the periods in which the command wrote.
    pub fn busy_time(&self) -> Duration {
        let ends = self.samples.first().zip(self.samples.last());
        Duration::from_nanos(ends.map_or(0, |(first, last)| last.busy.end - first.busy.start))
    }

    fn touching(&self, period: Range<Nanos>) -> &[Sample] {
        let later = &self.samples
            [self.samples.partition_point(|sample| sample.period.end < period.start)..];
        &later[..later.partition_point(|sample| sample.period.start <= period.end)]
    }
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
        assert!(log.wrote_amount(42..43, 0..40));
        assert!(!log.wrote_amount(9..10, 0..40) && !log.wrote_amount(42..43, 25..40));
        assert_eq!((log.bytes_in(35..36), log.bytes_in(41..50)), (WriteLog::UNKNOWN, 0));
    }
}
