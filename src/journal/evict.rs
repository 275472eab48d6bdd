//! Keeping the store under its cap.

use std::collections::{HashMap, HashSet};

use rusqlite::Connection;
use rustix::process::{Pid, test_kill_process};

use super::log::Step;
use super::snapshot::{Shelf, Snapshot};
use super::state::{Hash, State};
use super::store::{Counter, Sql, used_size};
use super::tree::SCAN_LOCK;
use super::{Error, Lock, StepId};

/// Unused content is swept out whenever the store has doubled and grown by this much.
const SLACK: u64 = 64 << 20;

impl Lock {
    /// Sweeps out unused content and, past the cap, evicts the oldest turns. `latest` stays, and
    /// so does the turn that each running Belay is in.
    pub(super) fn trim(&self, latest: &Step) -> Result<(), Error> {
        let (store, cap) = (&self.journal.store, self.journal.limits.max_store);
        let (size, swept) = store.read(|db| Ok((used_size(db)?, Counter::SweptSize.get(db)?)))?;
        if size <= cap.min(swept.unsigned_abs().saturating_mul(2).saturating_add(SLACK)) {
            return Ok(());
        }
        let Some(_scanning) = store.try_lock(SCAN_LOCK)? else { return Ok(()) };
        store.write(|db| {
            let mut users = sweep(db)?;
            if used_size(db)? > cap {
                // Some way under the cap, so that the next step need not do this again.
                evict(db, &mut users, latest, cap - cap / 10)?;
            }
            Counter::SweptSize.set(db, used_size(db)? as i64)
        })?;
        store.shrink()
    }
}

/// How many changes and snapshot entries use each blob.
struct Users(HashMap<Hash, usize>);

/// Deletes the content that nothing uses.
fn sweep(db: &Connection) -> Sql<Users> {
    let mut users = HashMap::new();
    let snapshot = Snapshot::load(db, Shelf::Tree)?;
    for hash in snapshot.hashes().chain(hashes_of(db, StepId(i64::MIN), StepId(i64::MAX))?) {
        *users.entry(hash).or_default() += 1;
    }
    let stored: Vec<Hash> = db
        .prepare("SELECT hash FROM blobs")?
        .query_map([], |row| row.get(0))?
        .collect::<Sql<_>>()?;
    for hash in stored.into_iter().filter(|hash| !users.contains_key(hash)) {
        delete_blob(db, hash)?;
    }
    Ok(Users(users))
}

/// Drops steps, oldest first and a turn's actions together, until the store is within `goal`.
fn evict(db: &Connection, users: &mut Users, latest: &Step, goal: u64) -> Sql<()> {
    let running = running_turns(db)?;
    let sql = "SELECT conversation, turn, is_rewind, json_group_array(id) FROM steps
               GROUP BY conversation, turn, iif(is_rewind, id, 0) ORDER BY min(id)";
    let groups: Vec<((String, i64), bool, String)> = db
        .prepare(sql)?
        .query_map([], |row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?, row.get(3)?)))?
        .collect::<Sql<_>>()?;
    for (turn, is_rewind, ids) in groups {
        let ids: Vec<StepId> = serde_json::from_str(&ids).unwrap_or_default();
        if used_size(db)? <= goal {
            break;
        }
        if !ids.contains(&latest.id) && (is_rewind || !running.contains(&turn)) {
            ids.into_iter().try_for_each(|id| drop_step(db, users, id))?;
        }
    }
    Ok(())
}

/// The turn of the latest action of each process that still runs.
fn running_turns(db: &Connection) -> Sql<HashSet<(String, i64)>> {
    let sql = "SELECT conversation, turn, process, max(id) FROM steps
               WHERE NOT is_rewind GROUP BY process";
    let (mut query, mut running) = (db.prepare(sql)?, HashSet::new());
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let process = Pid::from_raw(row.get::<_, i32>(2)?.max(0));
        if process.is_some_and(|process| test_kill_process(process).is_ok()) {
            running.insert((row.get(0)?, row.get(1)?));
        }
    }
    Ok(running)
}

fn drop_step(db: &Connection, users: &mut Users, id: StepId) -> Sql<()> {
    // A mark needs the step if it lies before it, or before a rewind that flipped its changes.
    let note = "INSERT INTO evicted
                SELECT conversation, max(id, coalesce((SELECT max(rewind) FROM changes c
                    JOIN flips ON change = c.id WHERE step = ?1), 0))
                FROM steps WHERE id = ?1 AND NOT is_rewind
                ON CONFLICT DO UPDATE SET mark = max(mark, excluded.mark)";
    db.prepare_cached(note)?.execute([id])?;
    for hash in hashes_of(db, id, id)? {
        let count = users.0.entry(hash).or_insert(1);
        *count -= 1;
        if *count == 0 {
            delete_blob(db, hash)?;
        }
    }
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

fn delete_blob(db: &Connection, hash: Hash) -> Sql<()> {
    db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash]).map(drop)
}
