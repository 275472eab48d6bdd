//! The lists that the user picks from.

use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;

use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Effect, Intent};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::modals::{Entry, Picker};
use crate::frontend::tui::state::State;
use crate::history::conversation::{self, export};
use crate::protocol::Op;
use crate::util::text;

const MAX_PIECES: usize = 300;

impl State {
    /// Does nothing for a command that has no menu.
    pub(super) fn open_menu(&mut self, command: Command) {
        let picker = match command {
            Command::Palette => self.palette(),
            Command::History => {
                let entry = |text: &String| Entry::new(text, "", Intent::Draft(text.clone()));
                Picker::new(
                    "Earlier prompts",
                    self.composer.history.iter().rev().map(entry).collect(),
                )
            }
            Command::Approval => {
                let current = self.status.approval.to_possible_value().unwrap_or_default();
                values("Approval", Op::SetApproval).starting_at(current.get_name())
            }
            Command::Effort => values("Effort", Op::SetEffort),
            Command::Model => {
                self.cx.send(Op::ListModels);
                Picker::of_models()
            }
            Command::Resume if self.cx.require_idle() => self.conversations(),
            Command::FindFile => self.project_files("Open a file", Intent::View),
            Command::Attach => self.project_files("Attach a file", Intent::Attach),
            Command::Theme => self.themes(),
            Command::Copy => self.pieces(),
            Command::Quit => return self.quit(),
            _ => return,
        };
        self.open(picker);
    }

    fn palette(&self) -> Picker {
        let commands = Command::offered().map(|command| {
            let key = self.preferences.keymap.key(Scope::Composer, command);
            let key = key.map(|key| key.to_string()).unwrap_or_default();
            Entry::new(command.description(), &key, Intent::Run(command))
                .with_name(command.slash().unwrap_or_default())
        });
        let templates = self.composer.templates.own().map(|(name, description)| {
            Entry::new(description, "", Intent::Draft(format!("{name} "))).with_name(name)
        });
        Picker::new("Commands", commands.chain(templates).collect())
    }

    fn conversations(&mut self) -> Picker {
        let current = self.cx.conversation.clone();
        let job = self.cx.run(move |history| {
            let all = history.store.list(Some(history.project.root()))?.into_iter();
            let entries = all.filter(|summary| summary.id != current).map(|summary| {
                let (id, age) = (summary.id, text::age(conversation::now() - summary.updated));
                Entry::new(&summary.title, &age, Intent::Op(Op::Open(Some(id.clone()))))
                    .with_preview(Arc::new(move |history| export::markdown(&history.store, &id)))
            });
            Ok(entries.collect())
        });
        Picker::loading("Conversations", job)
    }

    fn project_files(&mut self, title: &str, intent: fn(PathBuf) -> Intent) -> Picker {
        let job = self.cx.run(move |history| {
            let entry =
                |name: String| Entry::new(&name, "", intent(history.project.cwd().join(&name)));
            Ok(history.project.file_names().into_iter().map(entry).collect())
        });
        Picker::loading(title, job)
    }

    fn themes(&self) -> Picker {
        let entry = |name: &str| Entry::new(name, "", Intent::Theme(name.to_owned()));
        let current = &self.preferences.theme;
        Picker::new("Theme", self.preferences.theme_names().map(entry).collect())
            .starting_at(current)
            .live(Intent::Theme(current.clone()))
    }

    fn pieces(&self) -> Picker {
        let pieces = self.chat.pieces().filter(|(_, text)| !text.trim().is_empty());
        let entries = pieces.take(MAX_PIECES).map(|(kind, text)| {
            let shown = if kind == "answer" { text.clone() } else { export::fenced(&text) };
            let label = format!("{kind}: {}", text::one_line(&text, 100));
            Entry::new(&label, &text::count(text.lines().count(), "line"), Intent::Copy(text))
                .with_preview(Arc::new(move |_| Ok(shown.clone())))
        });
        Picker::new("Copy", entries.collect())
    }

    fn quit(&mut self) {
        let jobs = self.cx.services.jobs.background().into_iter().map(|(_, job)| job);
        let running: Vec<_> =
            jobs.filter(|job| job.ended().is_none()).map(|job| job.launch().line.clone()).collect();
        if running.is_empty() {
            return self.cx.push(Effect::Quit);
        }
        let entries = vec![
            Entry::new("Stay", "", Intent::Nothing),
            Entry::new("Quit, and stop them", &running.join(", "), Intent::Quit),
        ];
        self.open(Picker::new("Processes are still running", entries));
    }
}

fn values<T: ValueEnum>(title: &str, op: fn(T) -> Op) -> Picker {
    let entries = T::value_variants().iter().filter_map(|value| {
        let named = value.to_possible_value()?;
        let help = named.get_help().map(ToString::to_string).unwrap_or_default();
        Some(Entry::new(named.get_name(), &help, Intent::Op(op(value.clone()))))
    });
    Picker::new(title, entries.collect())
}
