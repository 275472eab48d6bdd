//! Choosing the points at which a bisection runs its command. Nothing here does any I/O.
//!
//! The present is tested first, then the start, and then the middle of what is left. No verdict rests
//! on one run: the points that it depends on are tested again, and another answer there means that
//! the command is flaky. For 1,000 suspects that makes 2 + 10 + 2 runs.

use crate::protocol::TrialResult;

/// A quick command is run again until it has run this often in all.
const QUICK_RUNS: usize = 14;
/// The search gives up once this many points were skipped.
const MAX_SKIPPED: usize = 50;

/// A search among the points from 0 to the present.
#[derive(Debug)]
pub struct Search {
    results: Vec<Option<TrialResult>>,
    runs: usize,
    /// How many of the runs were at a point that had been tested before.
    repeats: usize,
    /// The point that was tested last, not counting repeats.
    latest: usize,
    /// A verdict that ends the search at once.
    stop: Option<Verdict>,
}

/// What the search needs next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Test(usize),
    Done(Verdict),
}

/// What a search has come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The command fails at this point, and passes at the one before.
    FirstFails(usize),
    /// It fails at the start.
    AlreadyFails,
    /// It passes at present.
    StillPasses,
    Hangs(usize),
    /// It has given two answers at this point.
    Flaky(usize, [TrialResult; 2]),
    /// Any point from the first of these to the second could be the one, as the others were skipped.
    Among(usize, usize),
}

impl Search {
    /// A search whose present is the point `last`.
    pub fn new(last: usize) -> Self {
        Self { results: vec![None; last + 1], runs: 0, repeats: 0, latest: last, stop: None }
    }

    pub fn record(&mut self, point: usize, result: TrialResult) {
        self.runs += 1;
        match self.results[point].replace(result) {
            _ if result == TrialResult::TimedOut => self.stop = Some(Verdict::Hangs(point)),
            None => self.latest = point,
            Some(first) if first == result => self.repeats += 1,
            Some(first) => self.stop = Some(Verdict::Flaky(point, [first, result])),
        }
    }

    pub fn has_tested(&self, point: usize) -> bool {
        self.results[point].is_some()
    }

    /// The next step. If the command `is_quick`, a verdict is tested more often.
    pub fn next(&self, is_quick: bool) -> Next {
        if let Some(verdict) = self.stop {
            return Next::Done(verdict);
        }
        let (last, (good, bad)) = (self.results.len() - 1, self.bounds());
        let (from, to) = (good.map_or(0, |it| it + 1), bad.unwrap_or(last + 1));
        let is_open = |point: &usize| (from..to).contains(point) && self.results[*point].is_none();
        let skipped = self.results.iter().filter(|it| **it == Some(TrialResult::Skipped)).count();
        let open = [last, 0].into_iter().find(is_open).or_else(|| self.middle(from, to));
        if let Some(point) = open.filter(|_| skipped < MAX_SKIPPED) {
            return Next::Test(point);
        }
        let (verdict, mut witnesses) = match (good, bad) {
            (Some(good), Some(bad)) if bad == good + 1 => {
                (Verdict::FirstFails(bad), vec![good, bad])
            }
            (None, Some(0)) => (Verdict::AlreadyFails, vec![0]),
            (Some(good), None) if good == last => (Verdict::StillPasses, vec![good]),
            _ => return Next::Done(Verdict::Among(from.max(1), to.min(last))),
        };
        // Running the latest point twice in a row exposes a command that alternates.
        witnesses.sort_by_key(|&point| point != self.latest);
        match self.repeats < witnesses.len() || (is_quick && self.runs < QUICK_RUNS) {
            true => Next::Test(witnesses[self.repeats % witnesses.len()]),
            false => Next::Done(verdict),
        }
    }

    /// How many revisions can still be the answer.
    pub fn suspects(&self) -> usize {
        let (good, bad) = self.bounds();
        bad.unwrap_or(self.results.len() - 1).saturating_sub(good.unwrap_or(0))
    }

    /// The last point that has passed, and the first that has failed.
    fn bounds(&self) -> (Option<usize>, Option<usize>) {
        let good = self.results.iter().rposition(|it| *it == Some(TrialResult::Passed));
        (good, self.results.iter().position(|it| *it == Some(TrialResult::Failed)))
    }

    /// The middle of the longest run of untested points in `from..to`.
    fn middle(&self, from: usize, to: usize) -> Option<usize> {
        let points = Vec::from_iter(from..to);
        let runs = points.split(|&point| self.results[point].is_some());
        runs.max_by_key(|run| run.len()).and_then(|run| run.get(run.len() / 2).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::TrialResult::*;
    use super::*;

    /// The verdict and the number of runs, for a command that is given the point and the run's number.
    fn search(last: usize, command: impl Fn(usize, usize) -> TrialResult) -> (Verdict, usize) {
        let mut search = Search::new(last);
        loop {
            match search.next(false) {
                Next::Test(point) => search.record(point, command(point, search.runs)),
                Next::Done(verdict) => return (verdict, search.runs),
            }
        }
    }

    #[test]
    fn any_of_a_thousand_steps_is_found_in_fourteen_runs() {
        for fault in 1..=1000 {
            let (verdict, runs) =
                search(1000, |point, _| if point < fault { Passed } else { Failed });
            assert_eq!(verdict, Verdict::FirstFails(fault));
            assert!(runs <= 14, "{runs} runs for {fault}");
        }
    }

    #[test]
    fn a_command_that_alternates_is_flaky_whichever_way_it_starts() {
        for (last, odd) in (1..40).flat_map(|last| [(last, 0), (last, 1)]) {
            let (verdict, _) = search(last, |_, run| if run % 2 == odd { Passed } else { Failed });
            assert!(matches!(verdict, Verdict::Flaky(..)), "{last}: {verdict:?}");
        }
    }

    #[test]
    fn skipped_points_are_worked_around_or_else_named() {
        let skipping = |skipped: std::ops::Range<usize>| {
            let result = |point| if point < 12 { Passed } else { Failed };
            search(20, |point, _| if skipped.contains(&point) { Skipped } else { result(point) }).0
        };
        assert_eq!(skipping(0..11), Verdict::FirstFails(12));
        assert_eq!(skipping(13..21), Verdict::FirstFails(12));
        assert_eq!(skipping(10..13), Verdict::Among(10, 13));
        assert_eq!(skipping(0..14), Verdict::Among(1, 14));
        assert_eq!(skipping(5..21), Verdict::Among(5, 20));
        assert_eq!(search(1000, |_, _| Skipped), (Verdict::Among(1, 1000), MAX_SKIPPED));
    }
}
