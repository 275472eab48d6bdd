//! Translating a [`Layout`] into a profile for macOS's `sandbox-exec`. Later rules win over earlier
//! ones.

use std::ffi::OsString;
use std::path::Path;

use super::layout::Layout;

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// The advice that is shown when the probe fails.
pub const FIX: &str = "Start Belay outside any other sandbox";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/tty") (literal "/dev/ptmx")
  (regex #"^/dev/(ttys|fd/)[0-9]+$"))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub fn options(layout: &Layout) -> Vec<OsString> {
    let (mut profile, mut options) = (BASE.to_owned(), Vec::<OsString>::new());
    // Paths go in as parameters, so that no name can be read as part of the profile.
    let mut rule = |rule: &str, filter: &str, path: &Path| {
        let name = format!("P{}", options.len());
        profile += &format!("({rule} ({filter} (param \"{name}\")))\n");
        let mut definition = OsString::from(name + "=");
        definition.push(path);
        options.extend(["-D".into(), definition]);
    };
    for (folder, &is_visible) in &layout.surroundings {
        // Programs look at each folder above their own, so a hidden one keeps its metadata.
        rule(
            if is_visible { "allow file-read*" } else { "deny file-read-data" },
            "subpath",
            folder,
        );
    }
    for path in &layout.writable {
        rule("allow file-read-data file-write*", "subpath", path);
    }
    layout.pinned_folders().iter().for_each(|path| rule("deny file-write-unlink", "literal", path));
    layout.read_only.iter().for_each(|path| rule("deny file-write*", "subpath", path));
    layout.hidden.iter().for_each(|path| rule("deny file-read* file-write*", "subpath", path));
    if layout.network {
        profile += NETWORK;
    }
    options.extend(["-p".into(), profile.into()]);
    options
}
