//! Rules, the guard, trust, hooks and checks.

mod checks;
mod gate;
mod hooks;
mod narrowness;
mod planning;
mod rules;
mod trust;
