//! The hosts that commands in the sandbox may reach.

use std::fmt;
use std::net::IpAddr;

use reqwest::Url;
use serde::Deserialize;

const LOCALHOST: &str = "localhost";

/// A host, with or without a port: `example.com`, `*.example.com` or `localhost:5432`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Host {
    /// The name as a URL spells it. `127.0.0.1` and `[::1]` are both `localhost`.
    name: String,
    pub port: Option<u16>,
}

impl Host {
    pub fn localhost(port: u16) -> Self {
        Self { name: LOCALHOST.to_owned(), port: Some(port) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_localhost(&self) -> bool {
        self.name == LOCALHOST
    }

    /// The host's address, if its name is one.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether allowing this host also allows `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let domain = self.name.strip_prefix('*');
        (self.name == other.name || domain.is_some_and(|domain| other.name.ends_with(domain)))
            && (self.port.is_none() || self.port == other.port)
    }
}

impl std::str::FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
                Some((name, port)) => (name, Some(port.parse().ok().filter(|&port| port > 0)?)),
                None => (text, None),
            };
            let (wildcard, name) = name.strip_prefix("*.").map_or(("", name), |rest| ("*.", rest));
            let is_ipv6 = name.starts_with('[');
            let fits = |c: char| {
                c.is_alphanumeric() || "-_.".contains(c) || (is_ipv6 && "[:]".contains(c))
            };
            let url =
                Url::parse(&format!("http://{name}")).ok().filter(|_| name.chars().all(fits))?;
            let name = match url.host_str()?.trim_end_matches('.') {
                "" => return None,
                "127.0.0.1" | "[::1]" => LOCALHOST,
                name => name,
            };
            Some(Self { name: [wildcard, name].concat(), port })
        };
        parse().ok_or_else(|| {
            format!(
                "`{text}` is not a host. Write it as example.com, *.example.com or localhost:5432"
            )
        })
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let host: Self = text.parse()?;
        match host.is_localhost() && host.port.is_none() {
            true => Err(format!("`{text}` needs a port, as in localhost:5432")),
            false => Ok(host),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_the_same_host_however_it_is_spelled() {
        let covers = |a: &str, b: &str| a.parse::<Host>().unwrap().covers(&b.parse().unwrap());
        assert!(covers("Example.com.", "example.com:443") && covers("*.a.org", "b.c.a.org:80"));
        assert!(covers("localhost:80", "[::1]:80") && covers("localhost:80", "0x7f.1:80"));
        assert!(!covers("a.org", "b.a.org") && !covers("*.a.org", "ba.org"));
        assert!(!covers("a.org:443", "a.org:22") && !covers("*.a.org", "a.org"));
    }

    #[test]
    fn refuses_what_would_match_nothing() {
        for text in
            ["", "*", "https://a.org", "a.org/b", "me@a.org", "a.org:x", "a:1:2", "localhost"]
        {
            assert!(Host::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
