//! Settings, Belay's own folders, and keys.
//!
//! [`Settings::load`] lays a trusted project's `config.toml` over the user's.
//! [`Settings::endpoint`] then combines the settings with the flags into the [`Endpoint`] that a
//! model is reached at.
//!
//! Doc comments on the types that derive `JsonSchema` are published in the schema of the settings,
//! so remarks for readers of the code are in plain comments there.

pub(crate) mod agents;
mod dialect;
mod endpoint;
mod file;
mod folders;
pub(crate) mod foreign;
mod hooks;
mod host;
pub mod inventory;
mod keys;
pub(crate) mod limits;
pub mod mcp;
mod profile;
mod rules;
mod sandbox;
mod settings;
pub mod tools;
mod user_folders;
mod vault;

pub(crate) use self::dialect::{Dialect, ForeignCall};
pub use self::endpoint::{Endpoint, Key, ProviderKind, Timeouts};
pub(crate) use self::endpoint::{
    HEADERS_VARIABLE, KEY_COMMAND, OwnPrice, Role, TOKEN_VARIABLE, address_of, is_loopback,
};
use self::file::parse_json;
pub use self::file::parse_toml;
pub(crate) use self::file::{
    MAX_SETTINGS, edit_toml, read_bytes, read_settings, read_text_up_to, read_toml, write_private,
};
pub use self::folders::Folders;
pub(crate) use self::folders::{create_private_folder, has_less_room, is_disk_full};
pub(crate) use self::hooks::{Hook, HookEvent, is_interpreter};
pub use self::host::Host;
pub use self::inventory::{Inventory, Subject};
pub(crate) use self::keys::ProviderKeys;
pub(crate) use self::profile::{ModelChoice, Profile, parse_url};
pub(crate) use self::rules::{Anchors, PathPattern, Scope};
pub use self::rules::{Effect, Rule, Rules};
pub(crate) use self::sandbox::SandboxSettings;
pub use self::settings::{
    COMMAND_FOLDERS, Checkout, Grants, SKILL_DEPTH, SKILL_FOLDERS, Settings, TrustedFiles,
};
pub use self::user_folders::UserFolders;
pub(crate) use self::vault::{KeyOwner, Vault};
