//! The words in the timeline's box for a bisection.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Bisection, Conclusion};
use crate::util::text;

/// How many of the last lines of the command's output are shown.
const OUTPUT_LINES: usize = 3;

pub fn lines(bisection: &Bisection, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let Bisection { command, trials, suspects, conclusion } = bisection;
    let wrapped = |text: &str, style| {
        Rich::new(&text::strip_controls(text), style).hang(Span::raw(""), width.into())
    };
    let cut = |text: &str, style| Line::styled(text::one_line(text, width.into()), style);
    let mut lines = vec![cut(&format!("$ {command}"), theme.code)];
    match (conclusion, trials.last()) {
        (Some(Conclusion::Found(culprit)), _) => {
            lines.extend(wrapped(&culprit.describe(), Style::new()));
            let output =
                Vec::from_iter(culprit.output.lines().filter(|line| !line.trim().is_empty()));
            let last = &output[output.len().saturating_sub(OUTPUT_LINES)..];
            lines.extend(last.iter().map(|line| cut(line, theme.muted)));
        }
        (Some(Conclusion::NotFound { message, .. }), _) => {
            lines.extend(wrapped(message, theme.warning))
        }
        (None, None) => lines.push(cut("Making a temporary worktree…", theme.muted)),
        (None, Some(trial)) => {
            let left = match trial.is_repeat {
                true => "ruling out chance".to_owned(),
                false => text::count(*suspects, "step") + " left",
            };
            lines
                .push(cut(&format!("Run {}, at {} · {left}", trials.len(), trial.at), theme.muted));
        }
    }
    lines
}
