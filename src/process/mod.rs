//! Commands: starting them cut off from the terminal, reading them in bounded memory, and making
//! sure that nothing they start outlives Belay.

mod job;
mod jobs;
mod launch;
mod meter;
mod output;
mod programs;
pub mod sandbox;
mod stdio_child;
mod tree;
mod watchdog;
mod write_log;

pub use self::job::{Exit, Job};
pub use self::jobs::Jobs;
pub use self::launch::{Environment, Launch, find_program, is_program, search_path, variable};
pub use self::meter::Meter;
pub use self::output::{Captured, whole_log};
pub use self::programs::PROGRAMS;
pub use self::stdio_child::StdioChild;
pub use self::write_log::{Nanos, WriteLog, now};
