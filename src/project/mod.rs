//! The folders that the agent may touch, and the files in them.

pub(crate) mod attachment;
mod denied;
mod dependencies;
pub mod diff;
mod disk;
mod edit;
mod identity;
mod ignore_files;
mod memory;
mod near;
mod notebook;
pub mod patch;
mod paths;
pub(crate) mod pdf;
mod sensitive;
mod setup;
mod summary;
mod text_file;
mod walk;

pub use self::disk::write_file;
pub(crate) use self::disk::{
    MAX_FILE, copy_attributes, delete_folder, read_file, remove_unfinished,
};
pub(crate) use self::edit::{EditError, Edited};
pub(crate) use self::identity::Identity;
pub(crate) use self::ignore_files::{IgnoreFiles, check_ignore_file, read_ignore_rules};
pub(crate) use self::notebook::Notebook;
pub use self::paths::Project;
pub(crate) use self::paths::{PathError, ProjectPath, root_of};
pub(crate) use self::sensitive::{
    credentials_in, is_dependency_folder, is_sensitive_name, is_suspected, is_suspected_source,
    sensitive_globs,
};
pub use self::setup::{Instruction, Instructions, Owner, SetupFile, SetupReader};
pub(crate) use self::summary::is_supporting;
pub use self::text_file::{TextFile, read_text_lf};
pub(crate) use self::text_file::{lines, read_text, without_ending};
