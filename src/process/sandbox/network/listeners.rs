//! Finding the TCP ports on which something listens.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::IS_MACOS;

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
pub fn in_table(rows: &str) -> impl Iterator<Item = SocketAddr> {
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
