//! Translating a [`Layout`] into a profile for macOS's `sandbox-exec`. Later rules win over earlier
//! ones.

use std::ffi::OsString;
use std::path::Path;

use super::layout::{Access, Layout};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// The advice that is shown when the probe fails.
pub const FIX: &str = "Start Belay outside any other sandbox";

/// What every command may do. Preferences stay closed, because their daemon would hand out what is in
/// the files that the sandbox hides.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
; Java asks for the processor's type by a call that counts as a write.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
; These give the user's name, groups and temp folder, and the state of power.
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
; A development server watches files through this.
(allow mach-lookup (global-name "com.apple.FSEvents"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/tty") (literal "/dev/ptmx")
  (regex #"^/dev/(ttys|fd/)[0-9]+$"))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.
(deny system-fcntl (fcntl-command 80 110))
"#;
/// What any use of the network needs: checking certificates, and reading the network's settings.
const NETWORK: &str = r#"(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;
/// Servers on the loopback, and connections to them. Port 53 would be a way out through a resolver.
const LOOPBACK: &str = r#"(allow network-bind (local ip "*:*"))
(allow network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(deny network-outbound (remote ip "localhost:53"))
"#;
const EVERYWHERE: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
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
        // A link in its place would lead the next command's profile elsewhere.
        rule("deny file-write-unlink", "literal", path);
    }
    layout.read_only.iter().for_each(|path| rule("deny file-write*", "subpath", path));
    let (in_temp, others) = layout.partition_hidden();
    others.iter().for_each(|path| rule("deny file-read* file-write*", "subpath", path));
    rule("allow file-read* file-write*", "subpath", &layout.temp);
    rule("deny file-write-unlink", "literal", &layout.temp);
    in_temp.iter().for_each(|path| rule("deny file-read* file-write*", "subpath", path));
    layout.pinned_folders().iter().for_each(|path| rule("deny file-write-unlink", "literal", path));
    layout.temp.ancestors().for_each(|above| rule("allow file-read-metadata", "literal", above));
    match &layout.network {
        Access::Closed => {}
        Access::Proxy { closed_ports, .. } => {
            let close =
                |port| format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n");
            profile.extend([NETWORK, LOOPBACK]);
            profile.extend(closed_ports.iter().map(close));
        }
        Access::Open => profile.extend([NETWORK, EVERYWHERE]),
    }
    options.extend(["-p".into(), profile.into()]);
    options
}
