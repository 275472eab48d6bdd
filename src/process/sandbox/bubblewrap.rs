//! Translating a [`Layout`] into options for bubblewrap. Later mounts cover earlier ones.

use std::ffi::OsString;
use std::path::Path;

use super::layout::{Access, Layout, SHADOWED};

/// The advice that is shown when the probe fails.
pub const FIX: &str =
    "Allow unprivileged user namespaces: on Ubuntu, with an AppArmor profile for bwrap";
/// The folder that holds most of the system's sockets. It is replaced with an empty one, because a
/// read-only mount still lets a process connect to a socket.
const EMPTIED: &str = "/run";

/// The options for `bwrap` that run a command in `folder`, up to and including `--`.
pub fn options(layout: &Layout, folder: &Path) -> Vec<OsString> {
    let mut options = Vec::new();
    let mut add = |option: &str, paths: &[&Path]| {
        options.extend(option.split(' ').map(OsString::from));
        options.extend(paths.iter().map(OsString::from));
    };
    // Without `--cap-drop`, a command run by root could undo the mounts.
    add("--unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc", &[]);
    let is_folder = |folder: &&str| Path::new(folder).is_dir() && !Path::new(folder).is_symlink();
    let (emptied, shadowed) =
        (Some(EMPTIED).filter(is_folder), SHADOWED.into_iter().filter(is_folder));
    emptied.inspect(|folder| add("--tmpfs", &[folder.as_ref()]));
    shadowed.clone().for_each(|folder| add("--bind", &[&layout.shadow(folder), folder.as_ref()]));
    let resolver = Path::new("/etc/resolv.conf")
        .canonicalize()
        .ok()
        .filter(|_| layout.network == Access::Open);
    for path in layout.needed.iter().chain(&resolver) {
        let mut covered = shadowed.clone().chain(emptied).map(Path::new);
        if covered.any(|folder| path.starts_with(folder) && path != folder) {
            add("--ro-bind", &[path, path]);
        }
    }
    // With a proxy, the network that is shared is the conversation's, which the launch has entered.
    if layout.network != Access::Closed {
        add("--share-net", &[]);
    }
    for (folder, &is_visible) in &layout.surroundings {
        if is_visible { add("--ro-bind", &[folder, folder]) } else { add("--tmpfs", &[folder]) }
    }
    let writable = layout.writable.iter().map(AsRef::as_ref);
    let writable: std::collections::BTreeSet<&Path> =
        writable.chain(layout.pinned_folders()).collect();
    writable.into_iter().for_each(|path| add("--bind", &[path, path]));
    layout.read_only.iter().for_each(|path| add("--ro-bind", &[path, path]));
    // Deepest first, as nothing can be mounted in a folder once it is hidden.
    let (in_temp, others) = layout.partition_hidden();
    for path in others.into_iter().rev().chain(in_temp) {
        if path.is_dir() {
            add("--tmpfs", &[path]);
            if layout.temp.starts_with(path) {
                add("--bind", &[&layout.temp, &layout.temp]);
            }
            add("--remount-ro", &[path]);
        } else {
            // Not `/dev/null`: pytest gives up on a folder that lists a device as a file.
            add("--ro-bind", &[&layout.blank_file(), path]);
        }
    }
    let around = layout.surroundings.iter().filter(|&(_, is_visible)| !is_visible);
    around.for_each(|(folder, _)| add("--remount-ro", &[folder]));
    emptied.inspect(|folder| add("--remount-ro", &[folder.as_ref()]));
    add("--chdir", &[folder]);
    add("--", &[]);
    options
}
