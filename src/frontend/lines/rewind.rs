//! The preview of a rewind as lines, for `belay rewind` and for plain mode.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, bail};

use super::terminal::{self, Keyboard, outln};
use crate::history::reader::{Changed, Choices, PlannedFile, Preview, remark};
use crate::project::Project;
use crate::protocol::ChangeKind;

/// Prints what the rewind would do to each file, with the diff that `effect_on` gives, if any.
pub fn show(
    project: &Project,
    preview: &Preview,
    choices: &Choices,
    effect_on: impl Fn(&PlannedFile) -> Result<Option<Changed>>,
) -> Result<()> {
    outln!("{}:", preview.heading());
    for file in preview.files() {
        let is_held = file.needs_confirmation() && !choices.confirm.contains(&file.path);
        let is_left = choices.skip.contains(&file.path) || (is_held && !file.goes_partly);
        let verb = match file.kind {
            _ if is_left => "leave   ",
            _ if is_held => "in part ",
            ChangeKind::Created => "recreate",
            ChangeKind::Modified if preview.destination.wants_part().is_some() => "change  ",
            ChangeKind::Modified => "restore ",
            ChangeKind::Deleted => "delete  ",
        };
        let remark = remark(file).map(|remark| format!("  ({remark})")).unwrap_or_default();
        outln!("  {verb} {}{remark}", project.printable(&file.path));
        if !is_left
            && !is_held
            && let Some(effect) = effect_on(file)?
        {
            terminal::diff(&mut io::stdout(), effect.before.as_deref(), effect.after.as_deref());
        }
    }
    if preview.files().is_empty() {
        outln!("  no file changes");
    }
    preview.uncovered(project).iter().for_each(|gap| outln!("  not covered: {gap}"));
    Ok(())
}

/// Asks about each change that may be the user's own, and then about the whole rewind. Returns
/// `choices` with the answers added, or `None` if the user says no.
pub async fn confirm(
    project: &Project,
    preview: &Preview,
    mut choices: Choices,
) -> Result<Option<Choices>> {
    let Some(keyboard) = Keyboard::find() else {
        bail!("nothing was changed, as there is no terminal to ask on. Pass --yes to go ahead");
    };
    let mut asked = BTreeSet::new();
    for file in preview
        .files()
        .iter()
        .filter(|file| file.doubt.needs_confirmation() && !file.doubt.is_exempt())
    {
        let is_decided = choices.skip.contains(&file.path) || choices.confirm.contains(&file.path);
        let question = format!("{}: {}. Take it back?", project.printable(&file.path), file.doubt);
        if !is_decided && asked.insert(file.group) && keyboard.confirm(&question).await {
            choices.confirm.insert(file.path.clone());
        }
    }
    Ok(keyboard.confirm("Go ahead?").await.then_some(choices))
}
