//! Dismissing a review's findings once the changes that they are about are committed or rewound.

use std::collections::BTreeMap;

use crate::agent::env::Env;
use crate::history::comparison::Comparer;
use crate::history::rewind::Changed;
use crate::project::diff::Diff;
use crate::protocol::{Comparison, Event, Finding, Findings};
use crate::util::blocking;

/// How each finding overlaps the reviewed changes at one moment. If a finding overlaps less after a
/// commit or a rewind than before, that has taken away the change that the finding is about.
#[derive(Default)]
pub struct Overlaps {
    by_number: BTreeMap<usize, Overlap>,
    has_changes: bool,
}

/// The closest that any change comes to a finding: it is in the same file, hunk or line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Overlap {
    Nothing,
    File,
    Hunk,
    Line,
}

impl Overlaps {
    /// Empty if the findings are of a commit, which never changes, or if git cannot be read.
    pub async fn now(env: &Env) -> Self {
        let Findings { comparison, items, .. } = env.events().findings().await;
        let comparison = match comparison {
            _ if items.is_empty() => return Self::default(),
            Comparison::Commit(_) => return Self::default(),
            Comparison::Staged => Comparison::Uncommitted,
            other => other,
        };
        let git = env.services.git.clone();
        let read = blocking(move || {
            let files =
                Comparer::new(git.open()?, &Default::default())?.compare(&comparison)?.files;
            let by_number = items.iter().map(|it| (it.number, Overlap::of(it, &files))).collect();
            Ok(Self { by_number, has_changes: !files.is_empty() })
        });
        read.await.unwrap_or_default()
    }

    /// Dismisses each finding whose line, hunk or file has been committed since.
    pub async fn dismiss_committed(self, env: &Env) {
        self.dismiss(env, |before, now| now < before).await;
    }

    /// Dismisses each finding whose line has been rewound since. One beside that line stays, as the
    /// rewind may have undone its fix.
    pub async fn dismiss_rewound(self, env: &Env) {
        self.dismiss(env, |before, now| before == Overlap::Line && now < before).await;
    }

    async fn dismiss(self, env: &Env, is_over: fn(Overlap, Overlap) -> bool) {
        if !self.has_changes {
            return;
        }
        let Self { mut by_number, has_changes } = Self::now(env).await;
        by_number.retain(|number, now| {
            !has_changes || self.by_number.get(number).is_some_and(|&before| is_over(before, *now))
        });
        if !by_number.is_empty() {
            env.emit(Event::FindingsDismissed(by_number.into_keys().collect())).await;
        }
    }
}

impl Overlap {
    fn of(finding: &Finding, files: &[Changed]) -> Self {
        let Some(file) = files.iter().find(|it| it.path == finding.path) else {
            return Self::Nothing;
        };
        let diff = Diff::new(file.before.as_deref(), file.after.as_deref()).unwrap_or_default();
        let Some(line) = finding.line_among(&diff.new_lines()) else { return Self::File };
        match diff.hunks.iter().find(|hunk| hunk.new.contains(&(line - 1))) {
            Some(hunk) if hunk.edits().iter().any(|it| it.touches(&(line - 1..line))) => Self::Line,
            Some(_) => Self::Hunk,
            None => Self::File,
        }
    }
}
