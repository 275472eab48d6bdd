//! What a path can hold.

use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use sha1::{Digest, Sha1};

use super::GapReason;
use crate::protocol::ChangeKind;

/// The name that git gives to a blob of this content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 20]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        let header = format!("blob {}\0", bytes.len());
        Self(Sha1::new().chain_update(header).chain_update(bytes).finalize().into())
    }

    /// The hash of the next `length` bytes, which are never all in memory. Fails if there are fewer.
    pub fn of_stream(reader: impl Read, length: u64) -> io::Result<Self> {
        let mut hasher = Sha1::new().chain_update(format!("blob {length}\0"));
        let mut reader =
            io::BufReader::with_capacity(length.clamp(1, 256 << 10) as usize, reader.take(length));
        match io::copy(&mut reader, &mut hasher)? == length {
            true => Ok(Self(hasher.finalize().into())),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn from_hex(hex: &[u8]) -> Option<Self> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let (pairs, []) = hex.as_chunks::<2>() else { return None };
        let mut hash = [0; 20];
        if pairs.len() != hash.len() {
            return None;
        }
        for (byte, &[high, low]) in hash.iter_mut().zip(pairs) {
            *byte = (digit(high)? << 4 | digit(low)?) as u8;
        }
        Some(Self(hash))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What is at a path, with content by its hash. A mode is the permission bits alone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum State {
    /// Known not to exist.
    Absent,
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    File {
        hash: Hash,
        mode: u32,
    },
    /// Something is there, and there is no copy of it.
    Uncaptured(GapReason),
    /// A file or folder of which there is no copy, but which a rewind can move as a whole. The id
    /// is the same at each place that it was moved to.
    Opaque {
        reason: GapReason,
        id: Hash,
    },
    /// One part of a repository's state: see [`super::git::GitState`].
    Git(Arc<[u8]>),
}

impl State {
    pub fn hash(&self) -> Option<Hash> {
        if let Self::File { hash, .. } = self { Some(*hash) } else { None }
    }

    pub fn gap(&self) -> Option<GapReason> {
        if let Self::Uncaptured(reason) = self { Some(*reason) } else { None }
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::Absent
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether it exists and is no folder.
    pub fn is_leaf(&self) -> bool {
        !self.is_absent() && !self.is_folder()
    }
}

/// A path's way from one state to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transition {
    pub from: State,
    pub to: State,
}

impl Transition {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// A file that gives way to a folder counts as deleted, as it does to git.
    pub fn kind(&self) -> ChangeKind {
        let counts = |state: &State| state.is_leaf() || (state.is_folder() && !self.has_leaf());
        match (counts(&self.from), counts(&self.to)) {
            (false, _) => ChangeKind::Created,
            (_, false) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    pub fn has_leaf(&self) -> bool {
        self.from.is_leaf() || self.to.is_leaf()
    }

    /// Whether a folder comes or goes, and nothing else.
    pub fn is_bare_folder(&self) -> bool {
        !self.has_leaf() && self.from.is_absent() != self.to.is_absent()
    }

    /// Whether a folder and a file trade places, which no single system call does.
    pub fn is_swap(&self) -> bool {
        self.has_leaf() && (self.from.is_folder() || self.to.is_folder())
    }

    pub fn gap(&self) -> Option<GapReason> {
        self.from.gap().or(self.to.gap())
    }

    /// Whether nothing changed. A step records that where other changes hold only with this path
    /// as it is: HEAD for the index, and each file of a database for the others.
    pub fn is_context(&self) -> bool {
        self.from == self.to && self.gap().is_none()
    }

    /// Whether it changes a file or a link, as opposed to only a folder or git's state.
    pub fn is_of_file(&self) -> bool {
        let is_file = |state: &State| match *state {
            State::Uncaptured(reason) | State::Opaque { reason, .. } => {
                !matches!(reason, GapReason::Rebuilt | GapReason::Repository)
            }
            _ => matches!(state, State::File { .. } | State::Link(_)),
        };
        (is_file(&self.from) || is_file(&self.to)) && !self.is_context()
    }

    pub fn is_git(&self) -> bool {
        [&self.from, &self.to].iter().any(|state| matches!(state, State::Git(_)))
    }

    /// The reason and the id of an opaque file or folder that comes or goes.
    pub fn opaque(&self) -> Option<(GapReason, Hash)> {
        [&self.from, &self.to].into_iter().find_map(|state| match *state {
            State::Opaque { reason, id } => Some((reason, id)),
            _ => None,
        })
    }
}

/// What is at a path, with its content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Absent,
    Folder,
    Link(PathBuf),
    File {
        bytes: Arc<[u8]>,
        mode: u32,
    },
    /// A file whose content must not be shown.
    Secret,
    /// Something that is too large to load, or of which there is no copy.
    Unknown,
}

/// A state, and where its content is if it is a file.
#[derive(Clone)]
pub struct Version {
    pub state: State,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    Stored,
    OnDisk(PathBuf),
    Merged(Arc<[u8]>),
}

impl Version {
    pub fn merged(bytes: Vec<u8>, mode: u32) -> Self {
        let state = State::File { hash: Hash::of(&bytes), mode };
        Self { state, body: Body::Merged(bytes.into()) }
    }
}

impl From<State> for Version {
    fn from(state: State) -> Self {
        Self { state, body: Body::Stored }
    }
}

/// Leaves out the content, which may be a secret.
impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_as_git_does() {
        let hex = "ce013625030ba8dba906f756967f9e9ca394464a";
        assert_eq!(Hash::of(b"hello\n").to_string(), hex);
        assert_eq!(Hash::from_hex(hex.as_bytes()), Some(Hash::of(b"hello\n")));
        assert_eq!(Hash::from_hex(&[b'a'; 64]), None);
        assert_eq!(Hash::of_stream(&b"hello\nmore"[..], 6).unwrap().to_string(), hex);
        Hash::of_stream(&b"hello"[..], 6).unwrap_err();
    }
}
