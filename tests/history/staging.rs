//! Staging hunks in any order, in files whose lines repeat as they do in code.

use belay::history::staging::Staged;
use belay::project::diff::Diff;
use belay::protocol::{Comparison, StageTo};
use fastrand::Rng;

use crate::support::{Driver, Scratch};

fn line(rng: &mut Rng) -> String {
    match rng.usize(..5) {
        0 => format!("call({});\n", rng.u8(..20)),
        common => ["}\n", "\n", "{\n", "return;\n"][common - 1].to_owned(),
    }
}

#[test]
fn the_index_holds_exactly_the_hunks_that_were_staged() {
    let (scratch, mut rng) = (Scratch::new(), Rng::with_seed(20));
    let names = Vec::from_iter((0..200).map(|number| format!("{number}")));
    names
        .iter()
        .for_each(|it| scratch.write(it, String::from_iter((0..80).map(|_| line(&mut rng)))));
    let scratch = scratch.committed();
    for name in &names {
        let old = scratch.read(name);
        let new = String::from_iter(old.split_inclusive('\n').map(|old| match rng.u8(..40) {
            0 => String::new(),
            1 => line(&mut rng),
            2 => line(&mut rng) + &line(&mut rng) + old,
            _ => old.to_owned(),
        }));
        scratch.write(name, if rng.u8(..4) == 0 { new.trim_end() } else { &new });
    }

    let comparer = Driver::new(&scratch, vec![]).reader.comparer().unwrap();
    let files = comparer.compare(&Comparison::Uncommitted).unwrap().files;
    assert!(files.len() > 150);
    for file in files {
        let diff = Diff::new(file.before.as_deref(), file.after.as_deref()).unwrap();
        let mut staging = comparer.staging(&file, &diff, Some(&Comparison::Uncommitted)).unwrap();
        let mut is_staged = vec![false; diff.hunks.len()];
        for _ in 0..8 {
            let hunk = rng.usize(..is_staged.len());
            is_staged[hunk] ^= true;
            let mut toggle = staging.toggle(&diff, Some(hunk)).unwrap();
            let index = match toggle.changes.remove(0).to {
                StageTo::Content { after, .. } => after,
                _ => file.before.clone(),
            };
            let shown = diff.unified();
            assert!(*index.unwrap() == diff.applying(|it| is_staged[it]), "{is_staged:?}\n{shown}");
            staging = toggle.result;
            for (hunk, &is_staged) in is_staged.iter().enumerate() {
                let expected = if is_staged { Staged::Wholly } else { Staged::No };
                assert_eq!(staging.hunk(hunk), Some(expected), "hunk {hunk} of\n{shown}");
            }
        }
    }
}
