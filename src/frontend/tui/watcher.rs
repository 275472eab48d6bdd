//! Noticing changes in the few folders that are on screen.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use notify::{RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Watches the folders that were last sent, until the sender is dropped.
///
/// Where the system refuses a watch, the tree still follows the agent's changes and the focus.
pub fn spawn(changed: Arc<Notify>) -> mpsc::Sender<BTreeSet<PathBuf>> {
    let (sender, wishes) = mpsc::channel::<BTreeSet<PathBuf>>();
    std::thread::spawn(move || {
        let notify = changed.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            // Reading a folder is an event too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                notify.notify_one();
            }
        };
        let Ok(mut watcher) = notify::recommended_watcher(on_event) else { return };
        let mut watched = BTreeSet::new();
        for wanted in wishes {
            watched.difference(&wanted).for_each(|folder: &PathBuf| _ = watcher.unwatch(folder));
            for folder in wanted.difference(&watched) {
                _ = watcher.watch(folder, RecursiveMode::NonRecursive);
            }
            watched = wanted;
            // Something may have changed between the listing and the watch.
            changed.notify_one();
        }
    });
    sender
}
