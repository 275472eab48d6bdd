//! Commands: starting them cut off from the terminal, reading them in bounded memory, and making
//! sure that nothing they start outlives Belay.

mod job;
mod jobs;
mod launch;
mod lineage;
mod meter;
mod output;
mod programs;
pub mod sandbox;
mod screen;
mod spawn;
mod stdio_child;
mod tree;
mod watchdog;
mod write_log;

pub(crate) use self::job::Job;
pub use self::jobs::Jobs;
pub use self::launch::{Environment, Launch, find_program};
pub(crate) use self::launch::{is_program, search_path, variable};
pub(crate) use self::lineage::Lineage;
pub(crate) use self::meter::Meter;
pub(crate) use self::output::whole_log;
pub(crate) use self::programs::PROGRAMS;
pub(crate) use self::stdio_child::StdioChild;
pub(crate) use self::tree::working_in;
pub(crate) use self::write_log::Nanos;
pub use self::write_log::{WriteLog, now};
