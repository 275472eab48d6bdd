//! Linux's side of the watcher: inotify, and what `/proc` and `statfs` say about its blind spots.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::{Event, Kind};

/// The `statfs` types of ext4, XFS, Btrfs, F2FS, bcachefs, ZFS, tmpfs and overlayfs. Only this
/// machine's kernel changes those.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0xca45_1a4e,
    0x2fc1_2fc1,
    0x0102_1994,
    0x794c_7630,
];

/// `FS_CASEFOLD_FL`. In such a folder, an event may spell a name differently from the listing.
const IGNORES_CASE: u32 = 0x4000_0000;

/// The kernel's queue of events for a set of folders.
pub struct Queue(OwnedFd);

impl Queue {
    pub fn open() -> Option<Self> {
        inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Self)
    }

    /// Watches a folder. One that is watched already keeps its number.
    pub fn add(&self, folder: &Path) -> io::Result<i32> {
        let changes = WatchFlags::ALL_EVENTS
            - (WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE);
        let options = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        Ok(inotify::add_watch(&self.0, folder, changes | options)?)
    }

    pub fn remove(&self, watch: i32) {
        _ = inotify::remove_watch(&self.0, watch);
    }

    /// Hands over the events that are in the queue now, and perhaps some later ones.
    pub(super) fn drain(&self, mut take: impl FnMut(Event<'_>)) {
        // Reading until the queue is empty might never end while a process keeps writing.
        let Ok(queued) = rustix::io::ioctl_fionread(&self.0) else { return take(Event::Overflow) };
        if queued == 0 {
            return;
        }
        let mut buffer = vec![MaybeUninit::uninit(); queued as usize + align_of::<u64>()];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        loop {
            take(match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => Event::Overflow,
                Ok(event) if event.events().contains(ReadFlags::IGNORED) => {
                    Event::Ended { watch: event.wd() }
                }
                Ok(ref event) => {
                    let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                    let kind = match event.events() - ReadFlags::ISDIR {
                        ReadFlags::CREATE => Kind::Created,
                        ReadFlags::DELETE => Kind::Deleted,
                        _ => Kind::Other,
                    };
                    Event::Changed { watch: event.wd(), name, kind }
                }
                Err(Errno::INTR) => continue,
                Err(_) => Event::Overflow,
            });
            if reader.is_buffer_empty() {
                return;
            }
        }
    }
}

/// How many watches all the user's programs may have together.
pub fn max_watches() -> usize {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
    limit.ok().and_then(|limit| limit.trim().parse().ok()).unwrap_or(0)
}

/// Whether the file system of `folder` gives an event, with the right name, for each change.
pub fn reports_changes(folder: &Path) -> bool {
    let Ok(folder) = File::open(folder) else { return false };
    rustix::fs::fstatfs(&folder).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)))
        && !rustix::fs::ioctl_getflags(&folder).is_ok_and(|it| it.bits() & IGNORES_CASE != 0)
}

/// The inodes of the files that this user's processes have mapped as shared, on any device.
pub fn mapped_inodes() -> HashSet<u64> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = processes.filter(|it| it.file_name().as_bytes()[0].is_ascii_digit());
    let mut inodes = HashSet::new();
    for maps in processes.filter_map(|process| fs::read(process.path().join("maps")).ok()) {
        // A line is "ADDRESSES PERMISSIONS OFFSET DEVICE INODE PATH".
        inodes.extend(String::from_utf8_lossy(&maps).lines().filter_map(|line| {
            let mut fields = line.split(' ');
            fields.nth(1).filter(|permissions| permissions.ends_with('s'))?;
            fields.nth(2)?.parse::<u64>().ok()
        }));
    }
    inodes
}

pub fn mount_points() -> Vec<PathBuf> {
    // A line is "SOURCE PATH TYPE OPTIONS", and these are all its escapes.
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescape = |path: &str| escapes.iter().fold(path.to_owned(), |it, (a, b)| it.replace(a, b));
    let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
    let mounts = String::from_utf8_lossy(&mounts);
    mounts.lines().filter_map(|line| Some(unescape(line.split(' ').nth(1)?).into())).collect()
}
