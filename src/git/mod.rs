//! The one module that knows how to reach git.
//!
//! There are two ways in. [`Repository`] uses libgit2 to find a repository and to read its refs,
//! which takes no process. The `git` program does all the rest: status, diffs, history, the index
//! and every write, because libgit2 misreads sparse and filtered checkouts, and runs no hooks.
//! [`Launcher`] builds every `git` command, under one of three policies.
//!
//! | Caller | Goes through | Policy |
//! |---|---|---|
//! | The git tools, the workspace | [`Reader`] and [`Git`] | [`Launcher::read_only`] |
//! | The journal | [`Repository::run`] | [`Launcher::plumbing`] |
//! | Commits, branches and pull requests | [`Writer`] | [`Launcher::as_user`] |
//! | Catalogues of skills | The launcher itself | [`Launcher::as_user`] |

mod changed;
mod commit;
mod draft;
mod launcher;
mod publish;
mod reader;
mod refs;
mod repository;
mod status;
mod writer;

pub use self::changed::{ChangedFile, excluding, secret_paths};
pub use self::commit::Commit;
pub use self::draft::DraftRequest;
pub use self::launcher::{Launcher, run_attended, run_with_input};
pub use self::reader::{Git, Position, Reader};
pub use self::refs::{HeadTarget, Refs};
pub use self::repository::Repository;
pub use self::status::{Status, StatusEntry};
pub use self::writer::Writer;
