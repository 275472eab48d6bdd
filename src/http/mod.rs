//! The HTTP client that everything shares, so that proxies and certificates work alike everywhere.

mod address;
pub(crate) mod browser;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::error::Error;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Url};
use rustls_native_certs::load_certs_from_paths;

pub(crate) use self::address::is_public;
use crate::config::{address_of, is_loopback};
use crate::protocol::{Failure, FailureKind};

const MAX_REDIRECTS: usize = 5;

/// Returns a client for requests to the origin of `url`, which is built on first use and cached.
///
/// Each thread has its own cache. A pooled connection dies with the runtime that opened it, so a
/// client must not be shared between agents that run on different threads.
pub fn client(url: &Url, connect_timeout: Duration) -> Result<Client, Failure> {
    thread_local! {
        static CLIENTS: RefCell<BTreeMap<(Route, Duration), Client>> = RefCell::default();
    }
    let key = (Route::to(url), connect_timeout);
    if let Some(client) = CLIENTS.with_borrow(|clients| clients.get(&key).cloned()) {
        return Ok(client);
    }
    let client = builder(url)?.connect_timeout(connect_timeout).build().map_err(|error| {
        let cause = root_cause(&error);
        let fix = "Install your system's root certificates, or name a PEM file in SSL_CERT_FILE.";
        Failure::permanent(FailureKind::Config, format!("Cannot set up HTTPS: {cause}. {fix}"))
    })?;
    CLIENTS.with_borrow_mut(|clients| clients.insert(key, client.clone()));
    Ok(client)
}

/// Returns the settings of [`client`], for a caller that needs its own resolver or redirect policy.
///
/// Redirects are followed within one origin only, so no header can carry a key elsewhere.
pub fn builder(url: &Url) -> Result<ClientBuilder, Failure> {
    let within_origin = Policy::custom(|attempt| {
        let hops = attempt.previous();
        let stays = hops.iter().all(|hop| hop.origin() == attempt.url().origin());
        if stays && hops.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
        .redirect(within_origin);
    Ok(match Route::to(url) {
        // Loading the system's roots takes milliseconds, and fails where there are none.
        Route::Loopback => builder.no_proxy().tls_certs_only([]),
        Route::LoopbackTls => builder.no_proxy().tls_certs_merge(extra_roots()?),
        Route::Outside => builder.tls_certs_merge(extra_roots()?),
    })
}

/// Returns the root certificates to add so that `SSL_CERT_FILE` extends the system's roots. Without
/// them, the variable would replace the system's roots on Linux and be ignored on macOS.
fn extra_roots() -> Result<Vec<Certificate>, Failure> {
    let Some(file) = env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut roots = load_certs_from_paths(Some(file.as_ref()), None).certs;
    if roots.is_empty() {
        let message = format!(
            "SSL_CERT_FILE names `{}`, which is not a readable PEM file of certificates. Correct \
             it, or unset it.",
            file.display()
        );
        return Err(Failure::permanent(FailureKind::Config, message));
    }
    for folder in openssl_probe::candidate_cert_dirs() {
        roots.extend(load_certs_from_paths(None, Some(folder)).certs);
    }
    // One odd certificate in a system's store would make the whole client fail.
    roots.retain(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
    Ok(roots.iter().flat_map(|root| Certificate::from_der(root)).collect())
}

/// Returns the message of the innermost cause of `error`. The outer ones only say that a request
/// failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The kinds of destination that need different clients. Loopback never goes through a proxy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Route {
    Loopback,
    LoopbackTls,
    Outside,
}

impl Route {
    fn to(url: &Url) -> Self {
        let is_here = is_loopback(url) || address_of(url).is_some_and(|ip| ip.is_unspecified());
        match (is_here, url.scheme()) {
            (true, "http") => Self::Loopback,
            (true, _) => Self::LoopbackTls,
            (false, _) => Self::Outside,
        }
    }
}
