//! Watching the few folders that are on screen, so that the file tree shows outside changes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use notify::{RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Starts a thread that notifies `changed` of any change in the set of folders that was last sent
/// to it, or in the folder that `git_dir` finds. The thread ends when the sender is dropped.
///
/// A watch that the system refuses is ignored. The tree is still refreshed after the agent's
/// changes and when the focus returns.
pub fn spawn(
    changed: Arc<Notify>,
    git_dir: impl Fn() -> Option<PathBuf> + Send + 'static,
) -> mpsc::Sender<BTreeSet<PathBuf>> {
    let (sender, requests) = mpsc::channel::<BTreeSet<PathBuf>>();
    std::thread::spawn(move || {
        let notify = changed.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            // Reading a folder is an event too, and reacting to it would refresh the tree for ever.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                notify.notify_one();
            }
        };
        let Ok(mut watcher) = notify::recommended_watcher(on_event) else { return };
        let mut watched = BTreeSet::new();
        for mut wanted in requests {
            wanted.extend(git_dir());
            watched.difference(&wanted).for_each(|folder: &PathBuf| _ = watcher.unwatch(folder));
            for folder in wanted.difference(&watched) {
                _ = watcher.watch(folder, RecursiveMode::NonRecursive);
            }
            watched = wanted;
            // A folder may have changed after it was listed and before it was watched.
            changed.notify_one();
        }
    });
    sender
}
