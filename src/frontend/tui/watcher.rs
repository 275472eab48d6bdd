//! Watching the few folders that are on screen, and the folder of live conversations.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecursiveMode, Watcher as _};
use tokio::sync::Notify;

use crate::history::reader::Reader;

/// A thread that watches folders. It ends when this is dropped.
///
/// A watch that the system refuses is ignored. The tree is still refreshed after the agent's changes
/// and when the focus returns, and the list of live conversations when it is opened.
pub struct Watcher {
    requests: mpsc::Sender<(BTreeSet<PathBuf>, Reader)>,
    /// Notified of a change in the folders that were last given to [`Self::watch`].
    pub disk_changed: Arc<Notify>,
    pub live_changed: Arc<Notify>,
}

impl Watcher {
    pub fn spawn(live_folder: PathBuf) -> Self {
        let (requests, receiver) = mpsc::channel::<(BTreeSet<PathBuf>, Reader)>();
        let this = Self { requests, disk_changed: Arc::default(), live_changed: Arc::default() };
        let [disk, live] = [&this.disk_changed, &this.live_changed].map(Arc::clone);
        std::thread::spawn(move || {
            let (on_disk, on_live, folder) = (disk.clone(), live.clone(), live_folder.clone());
            let on_event = move |event: notify::Result<notify::Event>| match event {
                // Reading a folder is an event too, and reacting to it would go on for ever. A file
                // that closes after writing counts, as that is all that a killed host leaves.
                Ok(event) if event.kind.is_access() && event.kind != CLOSED => {}
                Ok(event) if event.paths.iter().any(|it| it.starts_with(&folder)) => {
                    on_live.notify_one()
                }
                _ => on_disk.notify_one(),
            };
            let Ok(mut watcher) = notify::recommended_watcher(on_event) else { return };
            _ = watcher.watch(&live_folder, RecursiveMode::NonRecursive);
            live.notify_one();
            let mut watched = BTreeSet::new();
            for (mut wanted, reader) in receiver {
                wanted.extend(reader.git_dir());
                watched
                    .difference(&wanted)
                    .for_each(|folder: &PathBuf| _ = watcher.unwatch(folder));
                for folder in wanted.difference(&watched) {
                    _ = watcher.watch(folder, RecursiveMode::NonRecursive);
                }
                watched = wanted;
                // A folder may have changed after it was listed and before it was watched.
                disk.notify_one();
            }
        });
        this
    }

    /// Watches `folders` and git's folder in `reader`'s project, in place of those before.
    pub fn watch(&self, folders: BTreeSet<PathBuf>, reader: Reader) {
        _ = self.requests.send((folders, reader));
    }
}

const CLOSED: EventKind = EventKind::Access(AccessKind::Close(AccessMode::Write));
