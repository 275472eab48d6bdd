//! Has the linker pack relocations where glibc can read them so. Unpacked, they are 2 MB that every
//! start reads and every process keeps mapped.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("HOST") == env::var_os("TARGET") && glibc_minor_version() >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// The version of the glibc that is linked against, which may be older than this machine's.
fn glibc_minor_version() -> Option<u32> {
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    let macros = linker.args(["-E", "-dM", "-include", "features.h", "-xc", "/dev/null"]);
    let macros = String::from_utf8(macros.output().ok()?.stdout).ok()?;
    macros.lines().find_map(|line| line.strip_prefix("#define __GLIBC_MINOR__ "))?.parse().ok()
}
