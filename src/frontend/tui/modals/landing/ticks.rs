//! Which hunks of which offers are ticked in a landing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::frontend::picks::{is_divisible, pick};
use crate::frontend::tui::diff::FileView;
use crate::history::reader::Changed;
use crate::project::Project;
use crate::project::diff::Hunk;
use crate::protocol::{Landing, OfferedFile, Pick};

/// One path, with what each offer would make of it.
pub struct Rivals {
    /// One for each offer. `None` where the offer leaves the path alone.
    pub versions: Vec<Option<Version>>,
}

/// One offer's change to a path.
pub struct Version {
    pub offered: OfferedFile,
    pub file: FileView,
    /// One for each hunk, or a single one for a change without any.
    pub ticks: Vec<bool>,
}

/// The paths of `landing` in order, with its picks ticked. This computes every diff, and may be slow.
pub fn rivals_of(landing: &Landing, project: &Project) -> Vec<Rivals> {
    let mut paths = BTreeMap::<&PathBuf, Rivals>::new();
    for (index, offer) in landing.offers.iter().enumerate() {
        let picks = BTreeMap::from_iter(
            landing.picks.iter().filter(|it| it.offer == index).map(|it| (&it.name, it)),
        );
        for offered in &offer.files {
            let none = || Rivals { versions: landing.offers.iter().map(|_| None).collect() };
            let version = Version::new(offered.clone(), picks.get(&offered.name).copied(), project);
            paths.entry(&offered.name).or_insert_with(none).versions[index] = Some(version);
        }
    }
    paths.into_values().collect()
}

impl Version {
    fn new(offered: OfferedFile, pick: Option<&Pick>, project: &Project) -> Self {
        let OfferedFile { name, kind, before, after, caveat, .. } = offered.clone();
        let changed = Changed {
            path: project.root().join(name),
            kind,
            source: None,
            before,
            after,
            caveat,
            doubt: None,
        };
        let file = FileView::new(changed, project);
        let part = pick.and_then(|pick| pick.part.as_ref()).map(|part| part.hunks.clone());
        let ticks = part.unwrap_or_else(|| vec![pick.is_some(); file.view.diff.hunks.len().max(1)]);
        Self { offered, file, ticks }
    }

    /// The hunk that the tick at `index` stands for. `None` if the file can only land whole.
    fn hunk(&self, index: usize) -> Option<&Hunk> {
        self.file.view.diff.hunks.get(index).filter(|_| is_divisible(&self.offered))
    }
}

impl Rivals {
    /// Any of the versions, for what they have in common.
    pub fn first(&self) -> Option<&Version> {
        self.versions.iter().flatten().next()
    }

    /// Ticks or unticks one hunk of an offer, or with `None` its whole file. A hunk that is ticked
    /// takes the place of the other offers' hunks that touch the same lines.
    pub fn toggle(&mut self, offer: usize, hunk: Option<usize>) {
        let Some(version) = &mut self.versions[offer] else { return };
        let hunks = hunk
            .filter(|_| is_divisible(&version.offered))
            .map_or(0..version.ticks.len(), |it| it..it + 1);
        let is_ticked = version.ticks[hunks.clone()].contains(&false);
        version.ticks[hunks.clone()].fill(is_ticked);
        let taken =
            Vec::from_iter(hunks.filter(|_| is_ticked).map(|hunk| version.hunk(hunk).cloned()));
        let others = self.versions.iter_mut().enumerate().filter(|&(index, _)| index != offer);
        for rival in others.filter_map(|(_, rival)| rival.as_mut()) {
            for index in 0..rival.ticks.len() {
                let touches = |it: &Option<Hunk>| {
                    it.as_ref().zip(rival.hunk(index)).is_none_or(|(a, b)| a.touches(b))
                };
                rival.ticks[index] &= !taken.iter().any(touches);
            }
        }
    }

    /// Ticks the version of one offer if it merges cleanly, and no other.
    pub fn take(&mut self, offer: usize) {
        for (index, version) in self.versions.iter_mut().enumerate() {
            version
                .iter_mut()
                .for_each(|it| it.ticks.fill(index == offer && it.offered.obstacle.is_none()));
        }
    }

    pub fn picks(&self) -> impl Iterator<Item = Pick> {
        let picked = |(index, version): (usize, &Option<Version>)| {
            version.as_ref().and_then(|it| pick(index, &it.offered, &it.file.view.diff, &it.ticks))
        };
        self.versions.iter().enumerate().filter_map(picked)
    }
}

/// A box that shows whether all, some or none of `ticks` are set.
pub fn tick_box<'a>(ticks: impl IntoIterator<Item = &'a bool>) -> &'static str {
    match ticks.into_iter().fold((false, false), |(on, off), &tick| (on || tick, off || !tick)) {
        (true, false) => "[x] ",
        (true, true) => "[~] ",
        (false, _) => "[ ] ",
    }
}
