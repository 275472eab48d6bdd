//! The environment variables of a confined command. The data is `assets/sandbox.toml`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

use serde::Deserialize;

use super::layout::{Access, Layout};

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/sandbox.toml")).expect("the tests read this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    caches: Vec<String>,
    proxies: Vec<String>,
    with_proxy: BTreeMap<String, String>,
}

/// The variables to set for `layout`, each as `NAME=value`.
pub fn of(layout: &Layout) -> Vec<OsString> {
    let mut variables = Vec::new();
    let mut set = |name: &str, value: &dyn AsRef<OsStr>| {
        variables.push([name.as_ref(), value.as_ref()].join("=".as_ref()));
    };
    LISTS.caches.iter().for_each(|name| set(name, &layout.cache(name)));
    set("TMPDIR", &layout.temp);
    set("GIT_TRACE2_EVENT", &layout.cache(super::layout::GIT_TRACE));
    if let Access::Proxy { port, .. } = layout.network {
        LISTS.proxies.iter().for_each(|name| set(name, &format!("http://127.0.0.1:{port}")));
        LISTS.with_proxy.iter().for_each(|(name, value)| set(name, value));
    }
    if layout.is_cargo_offline() {
        set("CARGO_NET_OFFLINE", &"true");
    }
    variables
}
