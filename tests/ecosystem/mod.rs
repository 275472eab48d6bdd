//! Servers, editors, skills, git, and the rest of the command line.

mod acp;
mod conversations;
mod git;
mod knowhow;
mod mcp;
mod oauth;
mod upkeep;
