//! The workspace through `update` and `view`: keys in, screens out.

mod changes;
mod chat;
mod composer;
mod consent;
mod customising;
mod dropping;
mod findings;
mod habits;
mod joining;
mod layouts;
mod menus;
mod panes;
mod past;
mod property;
mod random;
mod reasons;
mod review;
mod run;
mod staging;
mod tabs;
mod timeline;
mod vim;
mod work;
