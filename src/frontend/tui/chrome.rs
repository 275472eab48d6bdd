//! The lines around the panes: the header, what the agent is doing, and the status line.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::effect::{Cx, Task};
use super::widgets::spread;
use crate::protocol::{Activity, Approval, ChangeKind, Check, ContextUse, Mode, Phase};
use crate::util::{dollars, text};

const METER_CELLS: u64 = 8;
/// The most checkpoints that the strip draws.
const STRIP: usize = 4;

/// Draws the header and the gauges, from the agent's status and a few facts that it reads from disk.
#[derive(Debug, Default)]
pub struct Chrome {
    facts: Facts,
    loading: Task<Facts>,
}

#[derive(Debug, Default)]
struct Facts {
    branch: Option<String>,
    /// The number of checkpoints on the conversation's current branch.
    checkpoints: usize,
    /// For each of the latest checkpoints, whether its turn changed files.
    strip: Vec<bool>,
}

pub fn spinner(elapsed: Duration) -> char {
    const FRAMES: [char; 4] = ['◐', '◓', '◑', '◒'];
    FRAMES[(elapsed.as_millis() / 200) as usize % FRAMES.len()]
}

/// What the agent is doing, and for how long. `step` is the item of the plan that it is on.
pub fn activity(step: Option<&str>, width: u16, cx: &Cx) -> Line<'static> {
    let work = cx.status().work.as_ref();
    let elapsed = work.map_or(Duration::ZERO, |work| cx.time().saturating_sub(work.started));
    let marker = vec![Span::styled(format!("{} ", spinner(elapsed)), cx.theme.accent)];
    let doing = match work.map_or(&Phase::Working, |work| &work.phase) {
        _ if !cx.status().race.is_empty() => "Racing",
        _ if cx.status().bisection.as_ref().is_some_and(|it| it.conclusion.is_none()) => {
            "Bisecting"
        }
        Phase::Working | Phase::Activity(Activity::Unlocked) => "Working",
        Phase::Delegating => "Waiting for subagents",
        Phase::Thinking => "Thinking",
        Phase::Writing => "Writing",
        Phase::Activity(Activity::Waiting | Activity::Continuing) => "Waiting for the model",
        Phase::Activity(Activity::Calling { name, bytes }) => {
            &format!("Preparing {} ({})", text::one_line(name, 40), text::bytes(*bytes as u64))
        }
        Phase::Activity(Activity::Running(_)) => "Running a command",
        Phase::Activity(Activity::Checking) => "Running the check",
        Phase::Activity(Activity::Locked(holder)) => {
            &format!("Waiting for {}", text::one_line(&holder.to_string(), 200))
        }
        Phase::Activity(Activity::Compacting) => "Summarising the conversation",
        Phase::Retrying { reason, at } => {
            let wait = at.saturating_sub(cx.time()).as_secs_f64().ceil();
            let text = format!("Retrying in {wait} s: {}", text::one_line(reason, 300));
            return spread(marker, Span::styled(text, cx.theme.warning), Vec::new(), width.into());
        }
    };
    let text = step.map_or(doing.to_owned(), |step| format!("{doing} · {step}"));
    let time = Span::styled(format!("{} s", elapsed.as_secs()), cx.theme.muted);
    spread(marker, Span::styled(text, cx.theme.muted), vec![time], width.into())
}

impl Chrome {
    pub fn reload(&mut self, cx: &mut Cx) {
        let conversation = cx.conversation();
        self.loading = cx.run(move |reader| {
            let (checkpoints, strip) = reader.turns(&conversation, STRIP)?;
            let branch = reader.branch().map(|branch| text::one_line(&branch, 30));
            Ok(Facts { branch, checkpoints, strip })
        });
    }

    pub fn poll(&mut self, cx: &mut Cx) {
        if let Some(facts) = cx.receive(&mut self.loading) {
            self.facts = facts;
        }
    }

    /// The top line. `git` holds the files that differ from HEAD.
    pub fn header(
        &self,
        width: u16,
        git: &BTreeMap<PathBuf, ChangeKind>,
        cx: &Cx,
    ) -> Line<'static> {
        let (status, theme) = (cx.status(), &cx.theme);
        let project = cx.project.users_root().file_name().unwrap_or("/".as_ref()).to_string_lossy();
        let (approval, style) = match (status.mode, status.approval) {
            (Mode::Ask | Mode::Plan, _) => ("read-only", theme.muted),
            (_, Approval::Always) => ("asks first", theme.muted),
            (_, Approval::Trusted) => ("trusted", theme.warning),
            (_, Approval::Yolo) => ("never asks", theme.error.bold()),
        };
        let model = text::one_line(&status.model, usize::from(width / 3).min(60));
        let mut right = vec![
            Span::styled(
                format!(" {} ", status.mode.name().to_uppercase()),
                theme.of_mode(status.mode),
            ),
            Span::styled(format!(" {approval}"), style),
            match status.sandbox {
                Some(true) => Span::styled(" · sandbox", theme.success),
                Some(false) => Span::styled(" · no sandbox", theme.warning),
                None => Span::raw(""),
            },
            Span::styled(format!(" · {model} "), theme.muted),
        ];
        // Until the host has answered, the status is only a default.
        right.retain(|_| !status.model.is_empty() || status.conversation.is_some());
        let name = vec![
            Span::styled(" belay  ", theme.accent.bold()),
            Span::raw(format!("{}  ", text::one_line(&project, 30))),
        ];
        let worktree = status.worktree.as_ref().map(|it| format!("worktree {}", it.id));
        let mut branch = worktree.or(self.facts.branch.clone()).unwrap_or_default();
        let signs =
            [(ChangeKind::Created, '+'), (ChangeKind::Modified, '~'), (ChangeKind::Deleted, '−')];
        for (kind, sign) in signs {
            let count = git.values().filter(|&&other| other == kind).count();
            branch.extend((count > 0).then(|| format!(" {sign}{count}")));
        }
        let branch = Span::styled(branch, theme.muted);
        let crowded = name.iter().chain(&right).map(Span::width).sum::<usize>() > width.into();
        spread(if crowded { Vec::new() } else { name }, branch, right, width.into())
    }

    /// The strip of checkpoints, the context meter and the cost, in full or in short.
    pub fn gauges(&self, roomy: bool, cx: &Cx) -> [Vec<Span<'static>>; 2] {
        let (status, theme) = (cx.status(), &cx.theme);
        let Facts { checkpoints, strip, .. } = &self.facts;
        let shown = &strip[strip.len().saturating_sub(if roomy { STRIP } else { 1 })..];
        let strip: String =
            shown.iter().map(|&changed| if changed { "●─" } else { "○─" }).collect();
        let mut spans =
            vec![Span::styled(format!(" {strip}"), theme.muted), Span::styled("◉", theme.accent)];
        let count =
            if roomy { text::count(*checkpoints, "checkpoint") } else { checkpoints.to_string() };
        spans.extend((*checkpoints > 0).then(|| Span::styled(format!(" {count}"), theme.muted)));

        let strip = std::mem::take(&mut spans);
        let ContextUse { used, window } = status.context;
        let percent = window.map(|window| (used * 100).div_ceil(window.max(1)));
        spans.push(Span::styled(if roomy { "   context " } else { "  ctx " }, theme.muted));
        let style = match percent {
            Some(90..) => theme.error,
            Some(70..) => theme.warning,
            _ => Style::new(),
        };
        // Without the size of the window, an empty bar would say that nothing is used.
        if roomy && (percent.is_some() || used == 0) {
            let full = (percent.unwrap_or(0) * METER_CELLS).div_ceil(100).min(METER_CELLS);
            spans.push(Span::styled("▰".repeat(full as usize), theme.accent.patch(style)));
            spans.push(Span::styled("▱".repeat((METER_CELLS - full) as usize) + " ", theme.border));
        }
        let figure = match (percent, used) {
            (Some(percent), _) => format!("{percent}%"),
            (None, 0) => "0%".to_owned(),
            (None, used) => format!("~{}k", used.div_ceil(1000)),
        };
        spans.push(Span::styled(figure, theme.muted.patch(style)));
        let cost = dollars(Some(status.cost)) + if status.has_unpriced { "+" } else { "" };
        spans.extend((status.cost > 0.0).then(|| Span::styled(format!("  {cost}"), theme.muted)));
        spans.extend(status.check.map(|check| match check {
            Check::Running => Span::styled("  ◐ check", theme.accent),
            Check::Passed => Span::styled("  ✓ check", theme.success),
            Check::Failed { attempt, of } => {
                Span::styled(format!("  ✗ check {attempt}/{of}"), theme.error)
            }
        }));
        [strip, spans]
    }
}
