//! Tests against real outside programs. `tests/interop/run` installs those and runs these.

mod agents;
mod ecosystem;
mod language_servers;
mod sandbox;
mod shells;
mod tmux;
mod vim;
mod worktrees;
