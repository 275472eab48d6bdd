//! Finding the TCP ports on which something listens.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::IS_MACOS;

/// How long a [`Table`] is trusted while the number of sockets stays the same.
const MAX_AGE: Duration = Duration::from_secs(3);

/// The listeners in one network namespace.
///
/// To list them, the kernel searches its table of all the machine's sockets, which takes milliseconds.
/// Its count of the namespace's sockets is cheap, so the list is read again mainly when that changes.
#[derive(Debug)]
pub struct Table {
    list_files: Vec<File>,
    count_files: Vec<File>,
    listeners: Vec<SocketAddr>,
    /// When `listeners` was read, and the counts at that time.
    read: Option<(Instant, Vec<String>)>,
}

impl Table {
    /// Opens the files in a process's `net` folder in `/proc`. They stay valid after the process ends.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let open = |name: &str| {
            let ipv6 = File::open(folder.join(format!("{name}6"))).ok();
            io::Result::Ok([File::open(folder.join(name))?].into_iter().chain(ipv6).collect())
        };
        Ok(Self {
            list_files: open("tcp")?,
            count_files: open("sockstat")?,
            listeners: Vec::new(),
            read: None,
        })
    }

    /// The listening addresses as of the last [`Self::refresh`], those of IPv4 first.
    pub fn listeners(&self) -> &[SocketAddr] {
        &self.listeners
    }

    pub fn refresh(&mut self) {
        // The row is "TCP: inuse 3 orphan 0 …", of which only the first figure is the namespace's own.
        let rows = read_again(&mut self.count_files);
        let rows = rows.lines().filter(|row| row.starts_with("TCP"));
        let counts = Vec::from_iter(rows.filter_map(|row| row.split(' ').nth(2)).map(String::from));
        if self.read.as_ref().is_none_or(|(at, old)| *old != counts || at.elapsed() > MAX_AGE) {
            self.listeners = in_table(&read_again(&mut self.list_files)).collect();
            self.read = Some((Instant::now(), counts));
        }
    }
}

fn read_again(files: &mut [File]) -> String {
    let mut text = String::new();
    files
        .iter_mut()
        .for_each(|file| _ = file.rewind().and_then(|()| file.read_to_string(&mut text)));
    text
}

/// The ports on which the machine listens. This blocks.
pub fn of_machine() -> Result<BTreeSet<u16>> {
    if IS_MACOS {
        let mut netstat = Command::new("/usr/sbin/netstat");
        let listed = netstat.args(["-an", "-p", "tcp"]).env_clear().output();
        let listed = listed.context("netstat cannot be run")?;
        ensure!(listed.status.success(), "netstat cannot list the machine's services");
        return Ok(in_netstat(&String::from_utf8_lossy(&listed.stdout)).collect());
    }
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    Ok(in_table(&String::from_iter(tables)).map(|address| address.port()).collect())
}

/// The listening addresses in `rows`, which are in the format of `/proc/net/tcp` or `tcp6`.
fn in_table(rows: &str) -> impl Iterator<Item = SocketAddr> {
    rows.lines().filter_map(|row| {
        let [_, local, _, "0A", ..] = Vec::from_iter(row.split_whitespace())[..] else {
            return None;
        };
        let (address, port) = local.split_once(':')?;
        // The address is printed as 32-bit numbers, each in the machine's byte order.
        let word = |at: usize| u32::from_str_radix(address.get(at..at + 8)?, 16).ok();
        let bytes = Vec::from_iter((0..).step_by(8).map_while(word).flat_map(u32::to_ne_bytes));
        let address = match <[u8; 16]>::try_from(bytes) {
            Ok(bytes) => IpAddr::from(bytes).to_canonical(),
            Err(bytes) => IpAddr::from(<[u8; 4]>::try_from(bytes).ok()?),
        };
        Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
    })
}

/// The listening ports in what macOS's `netstat -an` prints.
fn in_netstat(rows: &str) -> impl Iterator<Item = u16> {
    let listening = rows.lines().filter(|row| row.contains("LISTEN"));
    listening.filter_map(|row| row.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_listener_of_the_machine() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(of_machine().unwrap().contains(&listener.local_addr().unwrap().port()));
    }

    #[test]
    fn reads_only_the_listeners_from_netstat() {
        let rows = "tcp4 0 0 127.0.0.1.5432 *.* LISTEN\ntcp46 0 0 *.80 *.* LISTEN\n\
                    tcp6 0 0 ::1.631 ::1.50000 ESTABLISHED";
        assert_eq!(Vec::from_iter(in_netstat(rows)), [5432, 80]);
    }
}
