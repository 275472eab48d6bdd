//! `belay rewind --list`: the checkpoints of the project's conversations.

use anyhow::Result;
use serde_json::{Value, json};

use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln};
use crate::history::conversation;
use crate::history::journal::{Origin, StepKind, StepSummary};
use crate::history::rewind::{Checkpoint, History, Place, StepRow, Story};
use crate::protocol::ActionId;
use crate::util::text;

/// How many conversations are shown, unless as JSON.
const LISTED: usize = 10;

pub fn list(history: &History, with_steps: bool, as_json: bool) -> Result<()> {
    let (size, folder) = (history.journal.size()?, history.journal.folder().display());
    let conversations = history.store.list_in_checkout(history.project.root())?;
    let shown = conversations.iter().take(if as_json { usize::MAX } else { LISTED }).rev();
    let ids = Vec::from_iter(shown.map(|summary| summary.id.as_str()));
    let stories = if with_steps { history.stories(&ids)? } else { Vec::new() };
    let mut listed = Vec::new();
    for (index, id) in ids.into_iter().enumerate() {
        if !as_json {
            outln!("Conversation {id}");
        }
        history.store.damage(id)?.iter().for_each(|damage| errln!("{damage}"));
        for checkpoint in history.timeline(id)? {
            match as_json {
                true => listed.push(as_value(history, id, &checkpoint, stories.get(index))),
                false => print(&checkpoint, stories.get(index)),
            }
        }
    }
    let mut landings = history.journal.steps(Some(Origin::LANDINGS))?;
    landings.retain(|step| step.kind == StepKind::Action && step.in_effect());
    if as_json {
        let landings = Vec::from_iter(landings.iter().map(|it| landing_as_value(history, it)));
        json::print(&json!({ "checkpoints": listed, "landings": landings, "store_bytes": size }));
    } else if conversations.is_empty() && landings.is_empty() {
        outln!("There are no checkpoints in this project yet.");
    } else {
        print_landings(&landings, with_steps);
        outln!(
            "A number is the moment before that prompt. Go there with: belay rewind --to NUMBER"
        );
        outln!(
            "{}",
            match with_steps {
                true => "Take back one turn or step alone with: belay rewind --only NUMBER",
                false => "Add --steps to see the steps of each turn.",
            }
        );
        outln!("The store holds {} in {folder}", text::bytes(size));
    }
    Ok(())
}

fn as_value(
    history: &History,
    conversation: &str,
    checkpoint: &Checkpoint,
    story: Option<&Story>,
) -> Value {
    let Checkpoint { id, place, name, time, files, depth, .. } = checkpoint;
    let prompt = if let Place::Prompt(prompt) = place { Some(prompt) } else { None };
    let files = Vec::from_iter(files.iter().map(|path| history.project.display(path)));
    let mut value = json!({
        "id": id.map(|id| id.to_string()), "conversation": conversation, "prompt": prompt, "name": name,
        "time": time, "files": files, "abandoned": *depth > 0,
    });
    let step = |row: &StepRow| {
        json!({
            "id": row.id.to_string(), "title": row.title, "name": row.name, "time": row.span[1].seconds(),
            "files": row.file_names, "by_user": matches!(row.id, ActionId::Edits(..)), "in_effect": row.in_effect,
            "check_passed": row.check,
        })
    };
    if let Some((story, turn)) = story.zip(checkpoint.turn()) {
        value["steps"] = story.rows(turn).iter().map(step).collect();
        value["evicted"] = story.is_evicted(turn).into();
    }
    value
}

fn print(checkpoint: &Checkpoint, story: Option<&Story>) {
    let age = text::age(conversation::now() - checkpoint.time);
    let label = match &checkpoint.place {
        Place::Prompt(prompt) => {
            format!(
                "{}  [{age}, {}]",
                text::one_line(prompt, 60),
                text::count(checkpoint.files.len(), "file")
            )
        }
        Place::End => "(the end of this branch)".to_owned(),
        Place::Now => "(now)".to_owned(),
    };
    let named =
        |name: &Option<String>| name.as_ref().map(|it| format!("  «{it}»")).unwrap_or_default();
    let id = checkpoint.id.map(|id| id.to_string()).unwrap_or_default();
    outln!("{id:>7}  {} {label}{}", checkpoint.graph(), named(&checkpoint.name));

    let Some((story, turn)) = story.zip(checkpoint.turn()) else { return };
    let lines = "│ ".repeat(checkpoint.depth + 1);
    if story.is_evicted(turn) {
        outln!("{:>7}  {lines}(its steps were evicted)", "");
    }
    for row in story.rows(turn) {
        let files = text::some_of(row.file_names.iter().map(|name| text::file_name(name)), 3);
        let check =
            row.check.map(|passed| if passed { "the check passed" } else { "the check failed" });
        let facts = [
            Some(&*files).filter(|it| !it.is_empty()),
            check,
            (!row.in_effect).then_some("taken back"),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join("; ");
        let facts = if facts.is_empty() { facts } else { format!("  [{facts}]") };
        outln!(
            "{:>7}  {lines}{}{facts}{}",
            row.id,
            text::one_line(&row.title, 60),
            named(&row.name)
        );
    }
}

fn landing_as_value(history: &History, step: &StepSummary) -> Value {
    let files = Vec::from_iter(step.changes.iter().map(|it| history.project.display(&it.path)));
    json!({ "title": step.origin.label, "time": step.mark().seconds(), "files": files })
}

/// Prints the `landings` that belong to no conversation. Their ids work only with `--only`.
fn print_landings(landings: &[StepSummary], with_ids: bool) {
    if !landings.is_empty() {
        outln!(
            "Landings, of which `belay rewind` takes back the latest unless a turn has come after it"
        );
    }
    for step in landings {
        let age = text::age(conversation::now() - step.mark().seconds());
        let files = text::count(step.changes.len(), "file");
        let id = if with_ids { step.origin.turn.to_string() } else { String::new() };
        outln!("{id:>7}  ● {}  [{age}, {files}]", step.origin.label);
    }
}
