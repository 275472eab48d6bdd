//! The ways in which a call to the journal can fail.

use std::path::PathBuf;

/// A failure of the journal. The messages are written for the user, and say what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the rewind store in {folder}: {cause}. \
         Check that the disk has room and that the folder is yours to write"
    )]
    Unusable { folder: PathBuf, cause: String },
    #[error("the disk that holds the rewind store in {folder} is full. Free some space and retry")]
    DiskFull { folder: PathBuf },
    #[error(
        "the rewind store in {folder} is damaged ({cause}). \
         Delete that folder to start a new one: only the checkpoints of files go with it"
    )]
    Damaged { folder: PathBuf, cause: String },
    #[error("the rewind store in {folder} was written by a newer Belay. Run `belay update`")]
    Newer { folder: PathBuf },
    #[error(
        "the stored copy of {0} is missing or damaged, so nothing was changed. \
         Choose a checkpoint that does not need it"
    )]
    MissingCopy(PathBuf),
    #[error("{0} has changed since the preview. Look at it again")]
    Stale(PathBuf),
    #[error(
        "nothing was changed: that work was done on the branch {0}, and is not on this one. \
         Run `git switch {0}` first, or rewind the chat alone"
    )]
    OtherBranch(String),
    #[error(
        "the project's folder has been moved. Quit, and run `belay --resume` in {0}: \
         the conversation and its checkpoints will be there"
    )]
    Moved(String),
    #[error("the snapshot was stopped because Belay is closing")]
    Stopped,
}
