//! The binary encoding in which the store keeps states and listings. Numbers are little-endian.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

use super::snapshot::{Entry, Secret};
use super::stamp::Stamp;
use super::state::{Hash, State};
use super::{Doubt, GapReason, StepId};

/// A variant is stored as its position in its list, so a new one goes last.
const REASONS: &[GapReason] = {
    use GapReason::*;
    &[
        Ignored,
        Sensitive,
        TooLarge,
        Unreadable,
        Special,
        HeadMoved,
        NotObserved,
        Evicted,
        Lost,
        StoreFull,
        Obstructed,
        LeftRunning,
        StillRunning,
        Rebuilt,
        TooMany,
        Expired,
        Repository,
        GitSettings,
        GitMoved,
        Pushed,
        Pruned,
        Stashed,
    ]
};
const DOUBTS: &[Doubt] = {
    use Doubt::*;
    &[
        None,
        DuringCommand,
        BetweenCalls,
        MaybeMoved,
        AfterCrash,
        Background,
        Shared,
        LastCopy,
        FollowsGit,
        Saved,
        Kept,
        DuringTests,
        InUse,
    ]
};

/// The bits of an entry's last byte.
const RACY: u8 = 1;
const SECRET: u8 = 2;

fn code<T: PartialEq>(all: &[T], variant: &T) -> u8 {
    all.iter().position(|it| it == variant).expect("every variant is in its list") as u8
}

pub fn encode_listing(entries: &[Entry]) -> Vec<u8> {
    let mut out = Vec::with_capacity(entries.len() * 96);
    for Entry { name, state, stamp, racy, secret, listing: _ } in entries {
        put_name(&mut out, name);
        put_state(&mut out, state);
        out.extend(stamp.mode.to_le_bytes());
        out.extend(stamp.size.to_le_bytes());
        out.extend(stamp.inode.to_le_bytes());
        out.extend(stamp.modified.to_le_bytes());
        out.extend(stamp.changed.to_le_bytes());
        out.push(if *racy { RACY } else { 0 } | if secret.is_some() { SECRET } else { 0 });
    }
    out
}

pub fn decode_listing(bytes: &[u8]) -> Option<Vec<Entry>> {
    let (mut reader, mut entries) = (Reader(bytes), Vec::new());
    while !reader.0.is_empty() {
        let (name, state) = (reader.name()?, reader.state()?);
        let stamp = Stamp {
            mode: u32::from_le_bytes(reader.take()?),
            size: u64::from_le_bytes(reader.take()?),
            inode: u64::from_le_bytes(reader.take()?),
            modified: i64::from_le_bytes(reader.take()?),
            changed: i64::from_le_bytes(reader.take()?),
        };
        let [flags] = reader.take()?;
        let secret = (flags & SECRET != 0).then(Secret::default);
        entries.push(Entry { name, state, stamp, racy: flags & RACY != 0, secret, listing: None });
    }
    Some(entries)
}

fn put_name(out: &mut Vec<u8>, name: &OsStr) {
    out.extend(name.as_bytes());
    out.push(0);
}

fn put_state(out: &mut Vec<u8>, state: &State) {
    match state {
        State::Absent => out.push(b'-'),
        State::Folder { mode } => {
            out.push(b'd');
            out.extend(mode.to_le_bytes());
        }
        State::Link(target) => {
            out.push(b'l');
            put_name(out, target.as_os_str());
        }
        State::File { hash, mode } => {
            out.push(b'f');
            out.extend(hash.0);
            out.extend(mode.to_le_bytes());
        }
        State::Uncaptured(reason) => out.extend([b'?', code(REASONS, reason)]),
        State::Opaque { reason, id } => {
            out.extend([b'o', code(REASONS, reason)]);
            out.extend(id.0);
        }
        State::Git(value) => {
            out.push(b'g');
            out.extend((value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }
}

/// The bytes that remain to be decoded. Each method returns `None` if the bytes are malformed.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn name(&mut self) -> Option<OsString> {
        let name = self.0.split_off(..self.0.iter().position(|&byte| byte == 0)?)?;
        self.take::<1>().map(|_| OsStr::from_bytes(name).to_owned())
    }

    fn reason(&mut self) -> Option<GapReason> {
        REASONS.get(usize::from(self.take::<1>()?[0])).copied()
    }

    fn state(&mut self) -> Option<State> {
        Some(match &self.take()? {
            b"-" => State::Absent,
            b"d" => State::Folder { mode: u32::from_le_bytes(self.take()?) },
            b"l" => State::Link(self.name()?.into()),
            b"f" => {
                State::File { hash: Hash(self.take()?), mode: u32::from_le_bytes(self.take()?) }
            }
            b"?" => State::Uncaptured(self.reason()?),
            b"o" => State::Opaque { reason: self.reason()?, id: Hash(self.take()?) },
            b"g" => {
                let length = u32::from_le_bytes(self.take()?) as usize;
                State::Git(self.0.split_off(..length)?.into())
            }
            _ => return None,
        })
    }
}

/// A path as it was read from a column. Paths are blobs, since they need not be UTF-8.
pub struct StoredPath(pub PathBuf);

impl FromSql for StoredPath {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Self(OsStr::from_bytes(value.as_blob()?).into()))
    }
}

pub fn path_bytes(path: &std::path::Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

impl ToSql for State {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let mut out = Vec::new();
        put_state(&mut out, self);
        out.to_sql(slot)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Reader(value.as_blob()?).state().ok_or(FromSqlError::InvalidType)
    }
}

impl ToSql for Hash {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for Hash {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}

impl ToSql for StepId {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for StepId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

fn variant<T: Copy>(all: &[T], value: ValueRef<'_>) -> FromSqlResult<T> {
    all.get(usize::from(u8::column_result(value)?)).copied().ok_or(FromSqlError::InvalidType)
}

impl ToSql for GapReason {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        code(REASONS, self).to_sql(slot)
    }
}

impl FromSql for GapReason {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        variant(REASONS, value)
    }
}

impl ToSql for Doubt {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        code(DOUBTS, self).to_sql(slot)
    }
}

impl FromSql for Doubt {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        variant(DOUBTS, value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_reads_back_and_no_cut_of_it_reads_as_the_whole() {
        let states = REASONS.iter().copied().map(State::Uncaptured).chain([
            State::Opaque { reason: GapReason::Rebuilt, id: Hash::of(b"y") },
            State::Git(b"a\0b"[..].into()),
            State::Absent,
            State::Folder { mode: 0o2755 },
            State::Link("../a b".into()),
            State::File { hash: Hash::of(b"x"), mode: 0o600 },
        ]);
        let stamp = Stamp { mode: 1, size: 2, inode: 3, modified: -4, changed: 5 };
        let name = OsStr::from_bytes(b"caf\xe9\n");
        let secret = || Some(Secret::default());
        let entry = |state| Entry {
            name: name.into(),
            state,
            stamp,
            racy: true,
            secret: secret(),
            listing: None,
        };
        let entries = Vec::from_iter(states.map(entry));
        let bytes = encode_listing(&entries);
        assert_eq!(decode_listing(&bytes).as_ref(), Some(&entries));
        assert!((0..bytes.len()).all(|cut| decode_listing(&bytes[..cut]) != Some(entries.clone())));
        assert_eq!(DOUBTS.len(), Doubt::Kept as usize + 1);
        assert_eq!(REASONS.len(), GapReason::Stashed as usize + 1);
    }
}
