//! Loading and storing the content of files. The store keeps content in its database, in `large/`
//! or in `secrets/`.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::disk::read_regular;
use super::state::{Body, Content, Hash, State, Version};
use super::store::put_blob;
use super::{Error, GapReason, Journal};
use crate::project::MAX_FILE;

/// The size of the largest file that is loaded into memory. A larger file is copied, but never
/// merged or shown.
pub const MAX_LOADED: u64 = MAX_FILE;

impl Journal {
    /// Loads a version of the file `path`, and checks the bytes against their hash. `None` if the
    /// content is larger than [`MAX_LOADED`], or was not kept.
    pub(super) fn load(&self, path: &Path, version: &Version) -> Result<Option<Arc<[u8]>>, Error> {
        let missing = || Error::MissingCopy(path.to_owned());
        let hash = version.state.hash().ok_or_else(missing)?;
        let bytes = match self.body_of(version) {
            Body::Unkept => return Ok(None),
            Body::Memory(bytes) => return Ok(Some(bytes.clone())),
            Body::OnDisk(place) => match read_regular(place, MAX_LOADED) {
                Err(GapReason::TooLarge) => return Ok(None),
                Ok(bytes) if Hash::of(&bytes) == hash => bytes,
                _ => return Err(Error::Stale(path.to_owned())),
            },
            Body::Stored => match self.store.blob(hash)? {
                Some(bytes) => bytes,
                None if self.store.large().path(hash).exists() => return Ok(None),
                None => self.store.secrets().read(hash).ok_or_else(missing)?,
            },
        };
        Ok(Some(bytes.into()))
    }

    /// Where the content of `version` is. Incoming content is not in the store yet.
    pub(super) fn body_of<'a>(&'a self, version: &'a Version) -> &'a Body {
        let hash = version.state.hash().filter(|_| matches!(version.body, Body::Stored));
        hash.and_then(|hash| self.incoming.get(&hash)).unwrap_or(&version.body)
    }

    /// Fails if `version` is a stored file whose copy is missing or damaged.
    pub(super) fn verify(&self, path: &Path, version: &Version) -> Result<(), Error> {
        let (Some(hash), Body::Stored) = (version.state.hash(), &version.body) else {
            return Ok(());
        };
        let is_intact = self.load(path, version)?.is_some() || self.store.large().is_intact(hash);
        is_intact.then_some(()).ok_or_else(|| Error::MissingCopy(path.to_owned()))
    }

    /// Makes sure that the store has an intact copy of `version`.
    pub(super) fn store_version(
        &self,
        path: &Path,
        version: &Version,
        secret: bool,
    ) -> Result<(), Error> {
        let (Some(hash), store) = (version.state.hash(), &self.store) else { return Ok(()) };
        match (&version.body, self.load(path, version)?) {
            (Body::Stored, _) => self.verify(path, version),
            (_, Some(bytes)) if secret => {
                store.secrets().put(&bytes).map_err(|e| store.io_error(e))
            }
            (_, Some(bytes)) => store.write(|db| put_blob(db, hash, &bytes)),
            (Body::OnDisk(place), None) if !store.large().is_intact(hash) => {
                let copied = store.large().copy(place).map_err(|error| store.io_error(error))?;
                (copied == hash).then_some(()).ok_or_else(|| Error::Stale(path.to_owned()))
            }
            (_, None) => Ok(()),
        }
    }

    /// Fills the empty file `temp` with the stored content `state` of the file `path`.
    pub(super) fn write_out(&self, path: &Path, state: &State, temp: &Path) -> io::Result<()> {
        match (self.load(path, &state.clone().into()).map_err(io::Error::other)?, state.hash()) {
            (None, Some(hash)) => fs::copy(self.store.large().path(hash), temp).map(drop),
            (bytes, _) => fs::write(temp, bytes.unwrap_or_default()),
        }
    }

    /// `version` of the file `path`, with content that another journal can load.
    pub(in crate::history) fn portable(
        &self,
        path: &Path,
        version: Version,
    ) -> Result<Version, Error> {
        let (Some(hash), Body::Stored) = (version.state.hash(), &version.body) else {
            return Ok(version);
        };
        let large = || Body::OnDisk(self.store.large().path(hash));
        Ok(Version { body: self.load(path, &version)?.map_or_else(large, Body::Memory), ..version })
    }

    /// A version as a preview may show it.
    pub(in crate::history) fn content(
        &self,
        path: &Path,
        version: &Version,
        secret: bool,
    ) -> Result<Content, Error> {
        Ok(match &version.state {
            State::Absent => Content::Absent,
            State::Folder { .. } => Content::Folder,
            State::Link(target) => Content::Link(target.clone()),
            State::File { .. } if secret => Content::Secret,
            &State::File { mode, .. } => self
                .load(path, version)?
                .map_or(Content::Unknown, |bytes| Content::File { bytes, mode }),
            State::Uncaptured(_) | State::Opaque { .. } | State::Git(_) => Content::Unknown,
        })
    }

    /// Like [`Self::content`], but content that is lost or has changed meanwhile is [`Content::Unknown`].
    pub(super) fn content_if_known(
        &self,
        path: &Path,
        version: &Version,
        secret: bool,
    ) -> Result<Content, Error> {
        match self.content(path, version, secret) {
            Err(Error::MissingCopy(_) | Error::Stale(_)) => Ok(Content::Unknown),
            content => content,
        }
    }
}
