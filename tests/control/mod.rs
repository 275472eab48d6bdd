//! Rules, the guard, trust, hooks and checks.

mod checks;
mod gate;
mod hooks;
mod planning;
mod rules;
mod trust;
