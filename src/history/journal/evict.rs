//! Keeping the store under its cap, and deleting secrets and parked folders that have expired.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::Duration;

use rusqlite::Connection;

use super::edits::Edit;
use super::log::{Step, is_alive};
use super::objects::{Objects, RETENTION};
use super::snapshot::{Snapshot, SnapshotSlot};
use super::state::{Hash, State};
use super::store::{Counter, Sql, used_size};
use super::tree::SCAN_LOCK;
use super::{Error, Journal, Lock, Origin, StepId};

/// Unused content is swept out whenever the store has doubled and grown by this much.
const SLACK: u64 = 64 << 20;

impl Lock {
    /// Deletes unused content if the store has grown enough. If the store is still over its cap, the
    /// user's own edits are evicted, and then the oldest turns.
    ///
    /// Never evicted are the step `latest`, the turns that it rewound, the latest turn, and the
    /// current turn of each running Belay.
    pub(super) fn enforce_cap(&self, latest: &Step) -> Result<(), Error> {
        let (store, cap) = (&self.journal.store, self.journal.limits.max_store);
        let (size, swept) =
            (store.size()?, store.read(|db| Counter::SweptSize.get(db))?.unsigned_abs());
        // If the last sweep left the store over its cap, the next waits for more growth or a new
        // turn, so that not every step sweeps.
        let limit = if swept > cap {
            swept + cap / 10
        } else {
            cap.min(swept.saturating_mul(2).saturating_add(SLACK))
        };
        if size <= limit && (swept <= cap || !store.read(|db| starts_turn(db, latest))?) {
            return Ok(());
        }
        let Some(_scanning) = store.try_lock(SCAN_LOCK)? else { return Ok(()) };
        let mut contents = Contents { large: store.large().sizes(), ..Contents::default() };
        store.write(|db| {
            let needed = contents.sweep(db)?;
            if contents.size(db)? > cap {
                // Evict to a tenth under the cap, so that the next step need not evict again. If
                // the snapshot leaves less than a tenth of the cap for the turns, they get a tenth
                // anyway.
                evict(db, &mut contents, latest, (cap - cap / 10).max(needed + cap / 10))?;
            }
            Counter::SweptSize.set(db, contents.size(db)? as i64)
        })?;
        contents.dropped.into_iter().for_each(|hash| store.large().remove(hash));
        store.shrink()
    }
}

impl Journal {
    /// Deletes this project's stored secrets that are older than [`RETENTION`].
    pub(super) fn remove_expired_secrets(&self) {
        self.store.secrets().remove_older_than(RETENTION, |_| true);
    }

    /// Deletes the expired secrets of every project, since some projects are never opened again.
    /// Also deletes expired parked folders and unfinished copies.
    pub(super) fn remove_all_expired(&self) {
        for store in fs::read_dir(self.store.stores()).into_iter().flatten().flatten() {
            Objects::secrets_in(&store.path()).remove_older_than(RETENTION, |_| true);
        }
        self.parking().remove_expired();
        // A file in `large/` whose name is not a hash is a copy that was interrupted.
        self.store.large().remove_older_than(Duration::from_secs(24 * 3600), |hash| hash.is_none());
    }
}

/// Whether no earlier step belongs to the turn of `step`.
fn starts_turn(db: &Connection, step: &Step) -> Sql<bool> {
    let sql = "SELECT 1 FROM steps WHERE conversation = ? AND turn = ? AND id < ?";
    Ok(!db.prepare_cached(sql)?.exists((&step.origin.conversation, step.origin.turn, step.id))?)
}

/// The reference counts of the store's content, during one eviction.
#[derive(Default)]
struct Contents {
    /// How many changes and snapshot entries use each hash.
    references: HashMap<Hash, usize>,
    /// The size of each large file.
    large: HashMap<Hash, u64>,
    /// The large files to remove once the database no longer names them.
    dropped: Vec<Hash>,
}

impl Contents {
    /// Deletes the content that nothing uses, and gives the size of what the snapshot needs.
    fn sweep(&mut self, db: &Connection) -> Sql<u64> {
        let of_snapshot =
            HashSet::<Hash>::from_iter(Snapshot::load(db, SnapshotSlot::Tree)?.hashes());
        let of_steps = hashes_of(db, StepId(i64::MIN), StepId(i64::MAX))?;
        let edits = Edit::all(db, "true", [])?;
        let of_edits = edits.iter().flat_map(Edit::hashes);
        for hash in of_snapshot.iter().copied().chain(of_steps).chain(of_edits) {
            *self.references.entry(hash).or_default() += 1;
        }
        let mut sizes: Vec<(Hash, u64)> = db
            .prepare("SELECT hash, length(bytes) FROM blobs")?
            .query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs())))?
            .collect::<Sql<_>>()?;
        sizes.extend(self.large.clone());
        for (hash, _) in &sizes {
            if !self.references.contains_key(hash) {
                self.delete(db, *hash)?;
            }
        }
        Ok(sizes.iter().filter(|(hash, _)| of_snapshot.contains(hash)).map(|(_, size)| size).sum())
    }

    fn size(&self, db: &Connection) -> Sql<u64> {
        Ok(used_size(db)? + self.large.values().sum::<u64>())
    }

    fn release(&mut self, db: &Connection, hash: Hash) -> Sql<()> {
        let count = self.references.entry(hash).or_insert(1);
        *count -= 1;
        if *count == 0 { self.delete(db, hash) } else { Ok(()) }
    }

    fn delete(&mut self, db: &Connection, hash: Hash) -> Sql<()> {
        self.dropped.extend(self.large.remove(&hash).map(|_| hash));
        db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash]).map(drop)
    }
}

/// Drops steps, oldest first and a turn's actions together, until the store is within `goal`.
fn evict(db: &Connection, contents: &mut Contents, latest: &Step, goal: u64) -> Sql<()> {
    evict_edits(db, contents, goal)?;
    let needed = turns_in_use(db, latest)?;
    let sql = "SELECT conversation, turn, is_rewind, json_group_array(id) FROM steps
               GROUP BY conversation, turn, iif(is_rewind, id, 0) ORDER BY min(id)";
    let groups: Vec<((String, i64), bool, String)> = db
        .prepare(sql)?
        .query_map([], |row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?, row.get(3)?)))?
        .collect::<Sql<_>>()?;
    for (turn, is_rewind, ids) in groups {
        let ids: Vec<StepId> = serde_json::from_str(&ids).unwrap_or_default();
        if contents.size(db)? <= goal {
            break;
        }
        if !ids.contains(&latest.id) && (is_rewind || !needed.contains(&turn)) {
            ids.into_iter().try_for_each(|id| drop_step(db, contents, id))?;
        }
    }
    Ok(())
}

/// Drops the user's edits, oldest first, until the store is within `goal`. They go before any step, as
/// no rewind needs them.
fn evict_edits(db: &Connection, contents: &mut Contents, goal: u64) -> Sql<()> {
    let mut last = None;
    for edits in Edit::all(db, "true", [])?.chunk_by(|a, b| a.time == b.time) {
        if contents.size(db)? <= goal {
            break;
        }
        edits.iter().flat_map(Edit::hashes).try_for_each(|hash| contents.release(db, hash))?;
        last = Some(edits[0].time);
    }
    let Some(last) = last else { return Ok(()) };
    db.execute("REPLACE INTO evicted VALUES (?, ?)", (Origin::EDITS, last))?;
    db.execute("DELETE FROM edits WHERE time <= ?", [last]).map(drop)
}

/// The latest turn, that of each process that still runs, and those that `latest` rewound.
fn turns_in_use(db: &Connection, latest: &Step) -> Sql<HashSet<(String, i64)>> {
    let sql = "SELECT conversation, turn, process, max(id) AS last FROM steps
               WHERE NOT is_rewind GROUP BY process ORDER BY last DESC";
    let (mut query, mut turns) = (db.prepare(sql)?, HashSet::new());
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        if turns.is_empty() || is_alive(row.get(2)?) {
            turns.insert((row.get(0)?, row.get(1)?));
        }
    }
    let rewound =
        "SELECT DISTINCT conversation, turn FROM flips f JOIN changes c ON c.id = f.change
                   JOIN steps s ON s.id = c.step WHERE f.rewind = ? AND NOT is_rewind";
    for turn in db.prepare(rewound)?.query_map([latest.id], |row| <(String, i64)>::try_from(row))? {
        turns.insert(turn?);
    }
    Ok(turns)
}

fn drop_step(db: &Connection, contents: &mut Contents, id: StepId) -> Sql<()> {
    // Note which marks can no longer be reached: those before the step, and those before a rewind
    // that flipped one of the step's changes.
    let note = "INSERT INTO evicted
                SELECT conversation, max(id, coalesce((SELECT max(rewind) FROM changes c
                    JOIN flips ON change = c.id WHERE step = ?1), 0))
                FROM steps WHERE id = ?1 AND NOT is_rewind
                ON CONFLICT DO UPDATE SET mark = max(mark, excluded.mark)";
    db.prepare_cached(note)?.execute([id])?;
    hashes_of(db, id, id)?.into_iter().try_for_each(|hash| contents.release(db, hash))?;
    db.prepare_cached("DELETE FROM steps WHERE id = ?")?.execute([id]).map(drop)
}

/// The content on both sides of the changes of a range of steps, once for each use.
fn hashes_of(db: &Connection, first: StepId, last: StepId) -> Sql<Vec<Hash>> {
    let sql = "SELECT before, after FROM changes WHERE step BETWEEN ? AND ?";
    let (mut query, mut hashes) = (db.prepare_cached(sql)?, Vec::new());
    let mut rows = query.query([first, last])?;
    while let Some(row) = rows.next()? {
        hashes.extend([row.get(0)?, row.get(1)?].iter().filter_map(State::hash));
    }
    Ok(hashes)
}
