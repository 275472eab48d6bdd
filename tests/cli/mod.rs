//! The commands of the binary that start no conversation.

mod conversations;
mod git;
mod log;
mod profiles;
mod routes;
mod setup;
