//! The workspace through `update` and `view`: keys in, screens out.

mod changes;
mod chat;
mod composer;
mod consent;
mod customising;
mod findings;
mod habits;
mod joining;
mod menus;
mod panes;
mod property;
mod random;
mod review;
mod run;
mod staging;
mod tabs;
mod timeline;
