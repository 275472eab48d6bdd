//! The folders that the agent may touch, and the files in them.

pub mod attachment;
pub mod diff;
mod disk;
mod edit;
mod identity;
mod memory;
mod paths;
mod sensitive;
mod summary;
mod text_file;
mod walk;

pub use self::disk::{MAX_FILE, copy_attributes, read_file, remove_unfinished, write_file};
pub use self::edit::{EditError, Edited};
pub use self::identity::Identity;
pub use self::paths::{PathError, Project, ProjectPath, root_of};
pub use self::sensitive::{
    credentials_in, is_installed, is_sensitive_name, is_suspected, is_suspected_source,
    sensitive_globs,
};
pub use self::text_file::{TextFile, lines, read_prose, read_text, without_ending};
