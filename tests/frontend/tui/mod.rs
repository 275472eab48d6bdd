//! The workspace through `update` and `view`: keys in, screens out.

mod changes;
mod chat;
mod composer;
mod consent;
mod customising;
mod menus;
mod panes;
mod property;
mod review;
mod timeline;
