//! Commands: starting them cut off from the terminal, reading them in bounded memory, and making
//! sure that nothing they start outlives Belay.

mod editor;
mod family;
mod guardian;
mod job;
mod jobs;
mod launch;
mod meter;
mod output;
mod peer;
mod programs;
mod signals;
mod write_log;

pub use editor::{edit, edit_in_place};
pub use job::{Exit, Job};
pub use jobs::Jobs;
pub use launch::{Environment, Launch, find_program, is_program, search_path, variable};
pub use meter::Meter;
pub use output::{Captured, whole_log};
pub use peer::Peer;
pub use programs::PROGRAMS;
pub use signals::Signals;
pub use write_log::{Nanos, WriteLog, now};
