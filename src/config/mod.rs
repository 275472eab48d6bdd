//! Settings and their layers, Belay's folders, and keys.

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

pub use endpoint::{
    Endpoint, Key, OwnPrice, ProviderKind, Role, Timeouts, address_of, is_loopback,
};
pub use file::{edit_toml, parse_toml, read_text, read_toml, write_private};
pub use folders::{Folders, create_private_folder, has_less_room, is_disk_full};
pub use hooks::{Hook, HookEvent, is_interpreter};
pub use keys::ProviderKeys;
pub use profile::{ModelChoice, Profile, Recipient, parse_url};
pub use rules::{Rule, Rules};
pub use sandbox::SandboxSettings;
pub use settings::{Grants, ProjectFiles, Settings};
pub use vault::Vault;
