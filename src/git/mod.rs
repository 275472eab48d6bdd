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
//! | Staging, commits, branches and pull requests | [`Writer`] | [`Launcher::as_user`] |
//! | Making and removing worktrees | [`Repository::run`], and [`Git`] for their files | Both of those |
//! | Catalogues of skills | The launcher itself | [`Launcher::as_user`] |

mod changed;
mod commit;
mod draft;
mod index;
mod invocation;
mod launcher;
mod publish;
mod reader;
mod refs;
mod repository;
mod rollback;
mod secret_lines;
mod separate;
mod status;
mod versions;
mod worktree;
mod writer;

pub(crate) use self::changed::{ChangedFile, excluding, secret_paths};
pub use self::commit::Commit;
pub use self::draft::Background;
pub(crate) use self::draft::DraftRequest;
pub use self::index::IndexEdits;
pub use self::invocation::Invocation;
pub use self::launcher::Launcher;
pub(crate) use self::launcher::{run_attended, run_with_input};
pub use self::publish::PullRequest;
pub(crate) use self::reader::Position;
pub use self::reader::{Git, Reader};
pub use self::refs::HeadTarget;
pub(crate) use self::refs::Refs;
pub use self::repository::Repository;
pub use self::rollback::Rollback;
pub(crate) use self::secret_lines::SecretLines;
pub use self::separate::{Contents, FileVersion, SeparateCommit};
pub(crate) use self::status::{Status, StatusEntry};
pub use self::versions::{Blob, Pending};
pub(crate) use self::worktree::{BRANCH_PREFIX, FOLDER_PREFIX, LinkedWorktree, is_belays_worktree};
pub use self::writer::Writer;
