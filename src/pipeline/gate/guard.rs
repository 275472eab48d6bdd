//! The guard, which refuses commands that would wreck the machine, whatever the settings say.

use std::path::Path;

use super::analysis::{Call, CommandAnalysis, resolve};
use super::syntax::base_name;
use crate::util::text::among;

const SYSTEM_FOLDERS: &str = "/ /bin /boot /dev /etc /home /lib /lib64 /opt /root /sbin /srv /usr \
    /usr/bin /usr/lib /usr/local /usr/share /var /Applications /Library /System /Users";
const DISKS: &str = "sd hd vd xvd nvme mmcblk disk rdisk md dm- loop mapper/ mem kmem";
const DISK_WRITERS: &str = "mke2fs mkswap wipefs shred blkdiscard tee truncate fdisk sfdisk sgdisk \
    gdisk parted";
const HALTING: &str = "shutdown reboot halt poweroff";
/// The tests that narrow what `find` matches. Without one, `find` is taken to match every file.
const FIND_FILTERS: &str =
    "-name -iname -path -ipath -regex -iregex -mtime -mmin -newer -size -empty";

/// The forbidden thing that the command would do, worded to follow "it would". `None` if the guard
/// has no objection.
pub fn violation(analysis: &CommandAnalysis) -> Option<&'static str> {
    let home = analysis.home.as_deref();
    let any = |is: &dyn Fn(&Call) -> bool| analysis.calls.iter().any(is);
    if analysis.fork_bomb {
        Some("start a fork bomb")
    } else if analysis.written_paths().any(|path| is_disk(path)) || any(&writes_to_disk) {
        Some("write to a disk device")
    } else if any(&|call| {
        recursive_targets(call).iter().any(|target| is_protected_folder(target, &call.folder, home))
    }) {
        Some("wreck a home, root or system folder")
    } else if any(&halts) {
        Some("stop the machine or all of your processes")
    } else {
        None
    }
}

/// The first target that is a home, root or system folder if its variable is empty. For example,
/// `rm -r "$OUT"/*` would then be `rm -r /*`.
pub fn unset_variable_target(analysis: &CommandAnalysis) -> Option<&str> {
    analysis.calls.iter().find_map(|call| {
        recursive_targets(call).into_iter().find(|target| {
            let rest = target.find('/').and_then(|slash| target.get(slash..));
            target.starts_with('$')
                && !target.contains(":?")
                && rest.is_some_and(|rest| {
                    is_protected_folder(rest, &call.folder, analysis.home.as_deref())
                })
        })
    })
}

/// The paths that a call removes, moves or changes together with everything below them.
fn recursive_targets(call: &Call) -> Vec<&str> {
    let has = |list: &str| call.arguments().any(|argument| among(argument, list));
    let mut pairs = call.arguments().zip(call.arguments().skip(1).chain([""]));
    let filters = pairs.any(|(option, value)| among(option, FIND_FILTERS) && !matches_all(value));
    let has_letter = |letters: &[char]| {
        let is_short = |flag: &&str| flag.starts_with('-') && !flag.starts_with("--");
        call.arguments().filter(is_short).any(|flag| flag.contains(letters))
    };
    let recursive = call.arguments().any(|flag| flag.len() > 2 && "--recursive".starts_with(flag));
    let mut operands: Vec<_> = call.operands().collect();
    match call.program() {
        "rm" if recursive || has_letter(&['r', 'R']) => operands,
        "rm" => operands.into_iter().filter(|operand| operand.ends_with('*')).collect(),
        "chmod" | "chown" | "chgrp" if recursive || has_letter(&['R']) => operands,
        "mv" if !has("-t") => {
            operands.pop();
            operands
        }
        "rsync" if call.arguments().any(|flag| flag.starts_with("--del")) => {
            Vec::from_iter(operands.pop())
        }
        "find" if !filters => {
            let removes = call.arguments().any(|word| among(base_name(word), "-delete rm shred"));
            let starts = call.arguments().skip_while(|flag| among(flag, "-H -L -P"));
            let starts: Vec<_> = starts.take_while(|word| !word.starts_with('-')).collect();
            match (removes, starts.is_empty()) {
                (false, _) => Vec::new(),
                (true, true) => vec!["."],
                (true, false) => starts,
            }
        }
        _ => Vec::new(),
    }
}

fn matches_all(pattern: &str) -> bool {
    among(pattern.trim_start_matches('.'), "* ** ?* ??* [!.]* [^.]* [a-z]* [A-Z]* [a-zA-Z]*")
}

/// Whether `target`, seen from `folder`, is a home, root or system folder, or all the content of
/// one.
fn is_protected_folder(target: &str, folder: &Path, home: Option<&Path>) -> bool {
    if target.is_empty() {
        return false;
    }
    let mut path = resolve(folder, target);
    // Removing `/usr/*` is as bad as removing `/usr`.
    while path.file_name().is_some_and(|name| matches_all(&name.to_string_lossy())) {
        path.pop();
    }
    // `rm -r link` removes only the link, but `rm -r link/` reaches the folder behind it.
    let real = path.canonicalize().ok().filter(|_| target.ends_with(['/', '*', '.']));
    let real_home = home.and_then(|home| home.canonicalize().ok());
    let is_somebodys_home =
        target.starts_with('~') && !target.trim_end_matches(['/', '*']).contains('/');
    let is_listed = |path: &Path| {
        among(&path.to_string_lossy(), SYSTEM_FOLDERS)
            || home.into_iter().chain(real_home.as_deref()).any(|home| home.starts_with(path))
    };
    is_somebodys_home || is_listed(&path) || real.as_deref().is_some_and(is_listed)
}

fn is_disk(path: &Path) -> bool {
    let device = path.to_str().and_then(|path| path.strip_prefix("/dev/"));
    device.is_some_and(|device| DISKS.split(' ').any(|kind| device.starts_with(kind)))
}

fn writes_to_disk(call: &Call) -> bool {
    let names_disk = |path: &str| is_disk(&resolve(&call.folder, path));
    match call.program() {
        "dd" => call.arguments().filter_map(|word| word.strip_prefix("of=")).any(names_disk),
        "cp" | "mv" => call.operands().last().is_some_and(names_disk),
        "diskutil" => call.operands().any(|verb| verb.starts_with("erase") || verb == "zeroDisk"),
        name if among(name, DISK_WRITERS) || name.starts_with("mkfs") => {
            let lists = name.ends_with("disk") && call.arguments().any(|flag| flag == "-l");
            !lists && call.operands().any(names_disk)
        }
        _ => false,
    }
}

fn halts(call: &Call) -> bool {
    match call.program() {
        "kill" => call.arguments().skip(1).any(|target| target == "-1"),
        "systemctl" => call.operands().next().is_some_and(|verb| among(verb, HALTING)),
        name => among(name, HALTING),
    }
}
