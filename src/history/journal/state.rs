//! What a path can hold: its [`State`], a [`Transition`] between two states, and its content.

use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use sha1::{Digest, Sha1};

use super::GapReason;
use crate::protocol::ChangeKind;

/// The hash of some content. It equals the SHA-1 id that git gives to a blob of that content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 20]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        let header = format!("blob {}\0", bytes.len());
        Self(Sha1::new().chain_update(header).chain_update(bytes).finalize().into())
    }

    /// Hashes the next `length` bytes of `reader` in bounded memory. Fails if the reader has fewer
    /// bytes.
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

/// What is at a path. A file's content is given by its hash, and a mode has only the permission
/// bits.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum State {
    /// The path is known not to exist.
    Absent,
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    File {
        hash: Hash,
        mode: u32,
    },
    /// Something is at the path, and the store has no copy of it.
    Uncaptured(GapReason),
    /// A file or folder that the store has no copy of, but that a rewind can move as a whole. The
    /// id stays the same when the file or folder is moved.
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

    /// The id of the blob that git would store for this file or link.
    pub fn blob_id(&self) -> Option<Hash> {
        match self {
            Self::Link(target) => Some(Hash::of(target.as_os_str().as_encoded_bytes())),
            _ => self.hash(),
        }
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

    /// Whether the state says all that is at the path, so that two such states can be compared.
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Absent | Self::Folder { .. } | Self::Link(_) | Self::File { .. })
    }

    /// Whether the state is anything but [`Self::Absent`] or [`Self::Folder`]. An uncaptured or
    /// opaque folder counts as a leaf, since the journal does not record the paths in it.
    pub fn is_leaf(&self) -> bool {
        !self.is_absent() && !self.is_folder()
    }
}

/// The states of one path before and after a change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transition {
    pub from: State,
    pub to: State,
}

impl Transition {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// How the change is shown. As in git, a file that is replaced by a folder counts as deleted.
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

    /// Whether the transition creates a folder where there was nothing, or deletes one and leaves
    /// nothing.
    pub fn is_bare_folder(&self) -> bool {
        !self.has_leaf() && self.from.is_absent() != self.to.is_absent()
    }

    /// Whether a folder replaces a file or a file replaces a folder. No single system call does
    /// that.
    pub fn is_swap(&self) -> bool {
        self.has_leaf() && (self.from.is_folder() || self.to.is_folder())
    }

    pub fn gap(&self) -> Option<GapReason> {
        self.from.gap().or(self.to.gap())
    }

    /// Whether the path did not change, and is recorded only as context for other changes. For
    /// example, a change to the index is valid only for one HEAD, and a change to one file of a
    /// database is valid only with the database's other files as they were.
    pub fn is_context(&self) -> bool {
        self.from == self.to && self.gap().is_none()
    }

    /// Whether the transition changes a file or a link, and not just a folder or git's state.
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

    /// The reason and the id of the [`State::Opaque`] on either side, if there is one.
    pub fn opaque(&self) -> Option<(GapReason, Hash)> {
        [&self.from, &self.to].into_iter().find_map(|state| match *state {
            State::Opaque { reason, id } => Some((reason, id)),
            _ => None,
        })
    }
}

/// What is at a path, with a file's bytes loaded so that they can be shown.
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
    /// The content is too large to load, or the store has no copy of it.
    Unknown,
}

/// A state together with the place from which a file's content can be loaded.
#[derive(Clone)]
pub struct Version {
    pub state: State,
    pub body: Body,
}

/// Where the content of a [`Version`] is.
#[derive(Clone)]
pub enum Body {
    /// In the store, under the state's hash. A state that is not a file has this body too.
    Stored,
    /// In the file at this path, which may change before it is loaded.
    OnDisk(PathBuf),
    /// In memory only, such as the result of a merge.
    Memory(Arc<[u8]>),
    /// Nowhere, since the content could not be merged or shown anyway.
    Unkept,
}

impl Version {
    pub fn in_memory(bytes: impl Into<Arc<[u8]>>, mode: u32) -> Self {
        let bytes = bytes.into();
        Self { state: State::File { hash: Hash::of(&bytes), mode }, body: Body::Memory(bytes) }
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
