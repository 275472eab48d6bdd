//! `belay blame`: the prompt, the model and the step behind each line of a file.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, out};
use crate::history::rewind::{Attribution, Blame};
use crate::host::Environment;
use crate::util::text;

/// How many columns of a prompt are shown.
const PROMPT_WIDTH: usize = 28;

#[derive(Debug, clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One line of `--json`. All but the first two fields are null for a line that no agent wrote.
#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    text: &'a str,
    prompt: Option<&'a str>,
    checkpoint: Option<String>,
    title: Option<&'a str>,
    model: Option<&'a str>,
    conversation: Option<&'a str>,
    time: Option<i64>,
}

pub fn run(environment: &Environment, args: &Args) -> Result<()> {
    let blame = environment.history(None, None)?.blame(&args.file)?;
    if args.json {
        print_json(&blame)
    } else {
        print_table(&blame)
    }
    blame
        .caveat
        .iter()
        .for_each(|caveat| errln!("Some lines may be older than what is stored. {caveat}"));
    Ok(())
}

fn print_json(blame: &Blame) {
    let lines = (1..).zip(&blame.lines).map(|(line, (text, step))| {
        let step = step.as_deref();
        Line {
            line,
            text,
            prompt: step.map(|it| it.prompt.as_str()),
            checkpoint: step.map(|it| it.action.to_string()),
            title: step.map(|it| it.title.as_str()),
            model: step.and_then(|it| it.model.as_deref()),
            conversation: step.and_then(|it| it.conversation.as_deref()),
            time: step.map(|it| it.time),
        }
    });
    json::print(&Vec::from_iter(lines));
}

fn print_table(blame: &Blame) {
    let describe = |Attribution { action, model, time, prompt, .. }: &Attribution| {
        let model = text::one_line(model.as_deref().unwrap_or_default(), 24);
        [
            action.to_string(),
            model,
            text::age(blame.time - time),
            text::one_line(prompt, PROMPT_WIDTH),
        ]
    };
    let rows = Vec::from_iter(
        blame.lines.iter().map(|(_, step)| step.as_deref().map(describe).unwrap_or_default()),
    );
    let width = |column: usize| rows.iter().map(|row| text::width(&row[column])).max().unwrap_or(0);
    let (widths, digits) = ([0, 1, 2, 3].map(width), rows.len().to_string().len());
    let mut table = String::new();
    for (number, (row, (line, _))) in (1..).zip(rows.iter().zip(&blame.lines)) {
        for (cell, &width) in row.iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            table.extend([cell, &" ".repeat(width - text::width(cell) + 2)].map(String::as_str));
        }
        table += &format!("{number:>digits$} │ {}\n", text::reveal(line));
    }
    out(&table);
}
