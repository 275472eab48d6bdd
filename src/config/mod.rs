//! Settings, Belay's own folders, and keys.
//!
//! [`Settings::load`] lays a trusted project's `config.toml` over the user's.
//! [`Settings::endpoint`] then combines the settings with the flags into the [`Endpoint`] that a
//! model is reached at.
//!
//! Doc comments on the types that derive `JsonSchema` are published in the schema of the settings,
//! so remarks for readers of the code are in plain comments there.

pub mod agents;
mod endpoint;
mod file;
mod folders;
mod hooks;
mod keys;
pub mod limits;
mod profile;
mod rules;
mod sandbox;
mod settings;
pub mod tools;
mod vault;

pub use self::endpoint::{
    Endpoint, Key, OwnPrice, ProviderKind, Role, Timeouts, address_of, is_loopback,
};
pub use self::file::{edit_toml, parse_toml, read_text, read_toml, write_private};
pub use self::folders::{Folders, create_private_folder, has_less_room, is_disk_full};
pub use self::hooks::{Hook, HookEvent, is_interpreter};
pub use self::keys::ProviderKeys;
pub use self::profile::{ModelChoice, Profile, Recipient, parse_url};
pub use self::rules::{Rule, Rules};
pub use self::sandbox::SandboxSettings;
pub use self::settings::{Grants, ProjectFiles, Settings};
pub use self::vault::{KeyOwner, Vault};
