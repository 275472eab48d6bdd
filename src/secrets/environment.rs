//! The variables that commands get.

use std::ffi::OsString;

use super::Found;
use super::setting::{self, Scope, Secret};
use super::values::Values;
use crate::config::ProviderKeys;

/// Commands cannot do without these, whatever they hold.
const NEEDED: [&str; 4] = ["PATH", "HOME", "PWD", "TMPDIR"];

/// Returns `variables` without the providers' keys, under whatever name. The user's other
/// secrets stay, as commands need them, and are redacted from what the commands print.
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
    let stays = |(name, value): &&(OsString, OsString)| {
        NEEDED.iter().any(|needed| name == needed)
            || !(keys.variables.iter().any(|key| *name == **key)
                || holds_key(value.as_encoded_bytes()))
    };
    variables.iter().filter(stays).cloned().collect()
}
