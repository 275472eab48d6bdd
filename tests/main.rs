//! The one integration binary: a module for each feature.

mod agent;
mod approvals;
mod commands;
mod control;
mod delegates;
mod ecosystem;
mod endings;
mod endurance;
mod files;
mod fuzz;
mod headless;
mod interop;
mod journal;
mod layers;
mod model;
mod models;
mod rewind;
mod secrets;
mod stored;
mod support;
mod terminal;
mod understanding;
mod workspace;
