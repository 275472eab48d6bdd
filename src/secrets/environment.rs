//! The variables that commands get.

use std::ffi::OsString;

use super::setting::{self, Scope, Secret};
use super::values::Values;
use super::{Found, is_secret};
use crate::config::{HEADERS_VARIABLE, ProviderKeys};

/// Commands cannot do without these, whatever they hold.
const NEEDED: [&str; 4] = ["PATH", "HOME", "PWD", "TMPDIR"];

/// Returns `variables` without the providers' keys, under whatever name, and without the secrets
/// of their headers. The user's other secrets stay, as commands need them, and are redacted from
/// what the commands print.
pub fn without_keys(
    variables: &[(OsString, OsString)],
    keys: &ProviderKeys,
) -> Vec<(OsString, OsString)> {
    let mut values = Values::default();
    // A key that is an ordinary word may be the value of any variable.
    let is_distinct = |secret: &Secret| !matches!(secret.scope, Scope::After(_));
    values.extend(keys.keys.iter().filter_map(setting::of_key).filter(is_distinct).collect());
    let holds_key = |value: &[u8]| {
        let mut found = Found::none(value);
        values.find(value, &mut found);
        !found.secrets.is_empty()
    };
    let fills_secret_header = |name: &str, value: &str| {
        let mut uses = keys.in_headers.iter().filter(|(variable, _)| variable == name);
        let mut lines = value.lines().filter_map(|line| line.split_once(':'));
        uses.any(|(_, header)| is_secret(header, value) || is_secret(name, value))
            || (name == HEADERS_VARIABLE && lines.any(|(header, value)| is_secret(header, value)))
    };
    let stays = |(name, value): &&(OsString, OsString)| {
        NEEDED.iter().any(|needed| name == needed)
            || !(keys.variables.iter().any(|key| *name == **key)
                || holds_key(value.as_encoded_bytes())
                || fills_secret_header(&name.to_string_lossy(), &value.to_string_lossy()))
    };
    variables.iter().filter(stays).cloned().collect()
}
