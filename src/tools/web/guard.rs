//! Deciding which URLs a model may fetch. Nothing here touches the network.
//!
//! A model's requests come from the user's machine, so they could reach local services or a cloud's
//! metadata. Only HTTPS to public addresses is allowed, plus the origins that the user has listed.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use crate::http::is_public;
use crate::util::text;

const MAX_URL: usize = 4096;

/// The policy for which URLs may be fetched.
#[derive(Debug)]
pub struct Guard {
    /// The origins in `[web] private_origins`, which need be neither public nor HTTPS.
    private_origins: Vec<Url>,
}

impl Guard {
    /// Creates a guard that also allows `private_origins`. Entries that are not URLs are ignored.
    pub fn new(private_origins: &[String]) -> Self {
        Self {
            private_origins: private_origins
                .iter()
                .filter_map(|origin| origin.parse().ok())
                .collect(),
        }
    }

    /// Parses a URL that the model wrote, and checks all that can be checked without resolving it.
    pub fn parse(&self, written: &str) -> Result<Url> {
        let url = written.trim().parse().with_context(|| {
            format!("`{}` is not a URL like https://example.com", text::one_line(written, 80))
        })?;
        self.check(&url, &[])?;
        Ok(url)
    }

    /// Fails unless `url` may be fetched. `resolved` holds the addresses of its host, if they are
    /// known yet, and a single private one is enough for a refusal.
    pub fn check(&self, url: &Url, resolved: &[IpAddr]) -> Result<()> {
        ensure!(url.as_str().len() <= MAX_URL, "the URL is over {MAX_URL} bytes long");
        ensure!(url.username().is_empty() && url.password().is_none(), "a URL may hold no login");
        if self.private_origins.iter().any(|allowed| allowed.origin() == url.origin()) {
            return Ok(());
        }
        ensure!(url.scheme() == "https", "only https:// URLs are fetched, and not {url}");
        let host = url.host_str().unwrap_or_default();
        let is_local = host.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        ensure!(
            !is_local
                && crate::config::address_of(url)
                    .iter()
                    .chain(resolved)
                    .all(|&address| is_public(address)),
            "{host} is not a public address. Only the user can open it, in [web] private_origins"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_https_passes_however_it_is_spelled() {
        let guard = Guard::new(&[]);
        let closed = "127.0.0.1 0x7f.1 2130706433 0177.0.0.1 0 10.1.2.3 172.31.255.255 192.168.0.1 \
            169.254.169.254 100.100.100.200 224.0.0.1 255.255.255.255 localhost a.LOCALHOST. \
            [::1] [::] [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [2001::1] \
            [fd00:ec2::254] [fe80::1] [ff02::1] user@example.com";
        for host in closed.split(' ') {
            let refusal = guard.parse(&format!("https://{host}/")).unwrap_err().to_string();
            assert!(refusal.contains("not a public") || refusal.contains("login"), "{refusal}");
        }
        for host in
            "example.com 172.32.0.1 100.128.0.1 [2606:4700::1] [64:ff9b::101:101]".split(' ')
        {
            assert!(guard.parse(&format!("https://{host}/")).is_ok(), "{host}");
        }
        for url in ["http://example.com", "file:///etc/hosts", "ftp://example.com", "example"] {
            assert!(guard.parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn one_private_address_closes_a_name() {
        let (guard, url) = (Guard::new(&[]), "https://example.com".parse().unwrap());
        let [public, private] = [[1, 1, 1, 1], [10, 0, 0, 1]].map(IpAddr::from);
        assert!(guard.check(&url, &[public]).is_ok());
        assert!(guard.check(&url, &[public, private]).is_err());
    }

    #[test]
    fn an_opened_origin_opens_no_other_port() {
        let guard = Guard::new(&["http://localhost:3000".to_owned()]);
        assert!(guard.parse("http://localhost:3000/docs").is_ok());
        assert!(guard.parse("http://localhost:3001/docs").is_err());
    }
}
