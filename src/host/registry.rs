//! The folder in which hosts are found. Only the user can enter it, and the sandbox hides it.
//!
//! | File | Purpose |
//! |---|---|
//! | `ID.lock` | Locked for as long as the host runs. If it is not, the host was killed |
//! | `ID.sock` | Where windows connect |
//! | `ID.stop` | The same socket, once the host has begun to stop and lets nobody in |
//! | `ID.json` | The host's [`Listing`] |
//!
//! Lists read only these files, so a host that hangs or is of another version cannot hold one up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::HostSpec;
use super::wire::Greeting;
use crate::config::{Folders, create_private_folder};
use crate::process::Lineage;
use crate::project::read_file;
use crate::protocol::Listing;

/// Why a process that a conversation has started is not let in.
pub(super) const NOT_FOR_COMMANDS: &str = "a command that a conversation started may not control a \
    live conversation, as it could then answer reviews. Run this in a terminal of your own";

/// The hosts of one Belay home.
#[derive(Debug, Clone)]
pub struct Registry {
    folder: PathBuf,
}

/// What a host has published. Every version of Belay reads it, so change it compatibly.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveHost {
    pub listing: Listing,
    /// The lineage of whoever started the host, which a process needs in order to control it.
    pub(super) lineage: Lineage,
    /// The host's `HostSpec`, which only the same version can read.
    pub(super) spec: Value,
}

/// The sole right to a conversation's files. Dropping it removes them.
#[derive(Debug)]
pub(super) struct Registration {
    registry: Registry,
    id: String,
    lock: File,
}

impl Registry {
    pub fn new(folders: &Folders) -> Self {
        Self { folder: folders.data.join("live") }
    }

    /// The folder, in which a file is renamed whenever a listing changes. It is created if need be.
    pub fn folder(&self) -> io::Result<&Path> {
        create_private_folder(&self.folder).map(|()| &*self.folder)
    }

    fn path(&self, id: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
    }

    /// The hosts that are running: those that wait first, and then the newest first. The files of
    /// hosts that were killed are cleared.
    pub fn list(&self) -> Result<Vec<LiveHost>> {
        let entries = match self.folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.with_context(|| format!("cannot read {}", self.folder.display()))?,
        };
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut hosts =
            Vec::from_iter(names.filter_map(|name| self.get(name.strip_suffix(".lock")?)));
        hosts.sort_by(|a, b| a.listing.urgency().cmp(&b.listing.urgency()));
        Ok(hosts)
    }

    /// The host of the conversation with this whole `id`, if one is running.
    pub fn get(&self, id: &str) -> Option<LiveHost> {
        let lock = self.open_lock(id)?;
        if lock.try_lock_shared().is_ok() {
            drop(self.register(id, lock));
            return None;
        }
        serde_json::from_slice(&read_file(&self.path(id, "json")).ok()??).ok()
    }

    /// Like [`Self::get`], but leaves out a host that has begun to stop.
    pub fn joinable(&self, id: &str) -> Option<LiveHost> {
        self.get(id).filter(|_| self.has_socket(id))
    }

    /// The host whose conversation's id starts with `name`, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<LiveHost>> {
        ensure!(!name.trim().is_empty(), "the conversation's id is empty");
        let mut matching =
            self.list()?.into_iter().filter(|host| host.listing.id.starts_with(name));
        match (matching.next(), matching.next()) {
            (Some(a), Some(b)) => {
                bail!("`{name}` could be {} or {}: give more of the id", a.listing.id, b.listing.id)
            }
            (found, _) => Ok(found),
        }
    }

    pub(super) fn has_socket(&self, id: &str) -> bool {
        self.path(id, "sock").exists()
    }

    /// The file that the conversation's host keeps locked until it has exited.
    pub(super) fn open_lock(&self, id: &str) -> Option<File> {
        File::open(self.path(id, "lock")).ok()
    }

    /// Takes a conversation for this process to host. `None` if another process has it.
    pub(super) fn claim(&self, id: &str) -> Result<Option<Registration>> {
        self.folder()?;
        let path = self.path(id, "lock");
        let lock = File::options().append(true).create(true).open(&path);
        Ok(self.register(id, lock.with_context(|| format!("cannot open {}", path.display()))?))
    }

    fn register(&self, id: &str, lock: File) -> Option<Registration> {
        lock.try_lock().ok()?;
        // The file's last owner may have removed it between the opening and the locking.
        let is_current =
            self.path(id, "lock").metadata().ok()?.ino() == lock.metadata().ok()?.ino();
        is_current.then(|| Registration { registry: self.clone(), id: id.to_owned(), lock })
    }

    pub(super) fn connect(&self, id: &str) -> io::Result<tokio::net::UnixStream> {
        self.connect_to(id, "sock")
    }

    /// The process that listens on a conversation's socket. The system says which that is, whereas the
    /// id in a listing might be from another machine or container.
    pub(super) fn pid(&self, id: &str) -> Option<Pid> {
        let stream = self.connect(id).or_else(|_| self.connect_to(id, "stop")).ok()?;
        Pid::from_raw(stream.peer_cred().ok()?.pid()?)
    }

    fn connect_to(&self, id: &str, extension: &str) -> io::Result<tokio::net::UnixStream> {
        let stream = self.at_socket(id, extension, UnixStream::connect_addr)?;
        stream.set_nonblocking(true)?;
        stream.try_into()
    }

    /// Calls `with` on the address of a conversation's socket. An address has room for about a hundred
    /// bytes, so a longer path is reached through a link that lasts only for the call.
    fn at_socket<T>(
        &self,
        id: &str,
        extension: &str,
        with: fn(&SocketAddr) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Ok(address) = SocketAddr::from_pathname(self.path(id, extension)) {
            return with(&address);
        }
        let short = tempfile::Builder::new().prefix("belay-").tempdir_in("/tmp")?;
        let linked = Self { folder: short.path().join("live") };
        symlink(&self.folder, &linked.folder)?;
        with(&SocketAddr::from_pathname(linked.path(id, extension))?)
    }
}

impl LiveHost {
    /// Fails if a conversation has started this process.
    pub fn check_lineage(&self) -> Result<()> {
        ensure!(Lineage::own() >= self.lineage, NOT_FOR_COMMANDS);
        Ok(())
    }

    /// What the host was started with. This fails unless this process could join the host.
    pub(crate) fn spec(&self) -> Result<HostSpec> {
        self.check_lineage()?;
        let Listing { id, version, .. } = &self.listing;
        let spec = HostSpec::deserialize(&self.spec).ok();
        spec.filter(|_| *version == Greeting::own().version)
            .with_context(|| other_version(id, version))
    }
}

/// Says that the conversation `id` is hosted by another `version`, and what to do about that.
pub(super) fn other_version(id: &str, version: &str) -> String {
    let own = Greeting::own().version;
    let this = if version == own { "another build".to_owned() } else { format!("Belay {own}") };
    format!(
        "the conversation {id} runs in Belay {version}, and this is {this}. Let it finish with \
         `belay wait {id}` or end it with `belay stop {id}`, and then run `belay --resume {id}`"
    )
}

impl Registration {
    /// Creates the socket, in place of any that a killed host has left.
    pub fn listen(&self) -> Result<tokio::net::UnixListener> {
        _ = fs::remove_file(self.registry.path(&self.id, "sock"));
        let listener = self.registry.at_socket(&self.id, "sock", UnixListener::bind_addr);
        let listener = listener.with_context(|| {
            format!("cannot create a socket in {}", self.registry.folder.display())
        })?;
        listener.set_nonblocking(true)?;
        Ok(listener.try_into()?)
    }

    pub fn has_socket(&self) -> bool {
        self.registry.has_socket(&self.id)
    }

    /// Takes the socket out of windows' sight. It stays, so that `belay stop` can still tell whose it is.
    pub fn withdraw_socket(&self) {
        let [from, to] = ["sock", "stop"].map(|extension| self.registry.path(&self.id, extension));
        _ = fs::rename(from, to);
    }

    pub fn publish(&self, host: &LiveHost) -> Result<()> {
        let [new, path] = ["new", "json"].map(|extension| self.registry.path(&self.id, extension));
        let written =
            fs::write(&new, serde_json::to_vec(host)?).and_then(|()| fs::rename(new, &path));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Removes the files, but keeps the lock until this process exits, for whoever waits for that.
    pub fn end_with_process(self) {
        std::mem::forget(self.lock.try_clone());
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for extension in ["sock", "stop", "new", "json", "lock"] {
            _ = fs::remove_file(self.registry.path(&self.id, extension));
        }
    }
}
