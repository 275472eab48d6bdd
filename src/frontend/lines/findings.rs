//! The style of `belay review`: the findings on standard output, and all else on standard error.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::terminal::{errln, outln};
use super::{Style, json};
use crate::project::Project;
use crate::protocol::{Done, Event, Finding, Findings, Status};
use crate::util::{dollars, text};

/// Prints the result of a code review once it is done, as text or as one JSON object.
pub struct FindingList {
    project: Arc<Project>,
    as_json: bool,
    /// `None` until there is a result. A review that has failed must not read as a clean one.
    findings: Option<Findings>,
}

impl FindingList {
    pub fn new(project: Arc<Project>, as_json: bool) -> Self {
        Self { project, as_json, findings: None }
    }

    fn finish(&self, Findings { items, dropped, left_out, .. }: &Findings, done: &Done) {
        let name = |path: &PathBuf| self.project.display(path);
        if self.as_json {
            let item = |Finding { path, line, priority, text, .. }: &Finding| json!({ "file": name(path), "line": line, "priority": priority, "text": text });
            return json::print(&json!({
                "findings": Vec::from_iter(items.iter().map(item)),
                "dropped": dropped,
                "left_out": Vec::from_iter(left_out.iter().map(name)),
                "cost": done.cost,
            }));
        }
        for Finding { path, line, priority, text, .. } in items {
            let (file, text) = (self.project.printable(path), text.replace('\n', "\n    "));
            outln!("{file}:{line}: {}: {text}", priority.name());
        }
        errln!("{}. Cost: {}.", text::count(items.len(), "finding"), dollars(done.cost));
    }
}

impl Style for FindingList {
    fn print(&mut self, event: &Event, _: &Status) {
        match (event, &self.findings) {
            (Event::Notice(notice), _) => errln!("{notice}"),
            (Event::Error(failure), _) => errln!("belay: {failure}"),
            (Event::Findings(findings), _) => self.findings = Some(findings.clone()),
            (Event::Done(done), Some(findings)) => self.finish(findings, done),
            _ => {}
        }
    }
}
