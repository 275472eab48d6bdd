//! The lines around the panes: the header, what the agent is doing, and the status line.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::effect::{Cx, Task};
use super::theme::Theme;
use super::widgets::spread;
use crate::history::rewind::Place;
use crate::model::dollars;
use crate::protocol::{Activity, Approval, ChangeKind, Check, ContextUse, Event, Mode};
use crate::util::text;

const METER_CELLS: u64 = 8;
/// The most checkpoints that the strip draws.
const STRIP: usize = 4;

#[derive(Debug)]
pub struct Status {
    pub mode: Mode,
    pub approval: Approval,
    /// Whether a command is running in the foreground.
    pub runs_command: bool,
    sandbox: Option<bool>,
    check: Option<Check>,
    model: String,
    context: ContextUse,
    /// In dollars, of the requests whose price is known.
    cost: f64,
    /// Whether there was a request whose price is not known.
    has_unpriced: bool,
    activity: String,
    /// When the turn began.
    since: Option<Instant>,
    retry_at: Option<Instant>,
    facts: Facts,
    loading: Task<Facts>,
}

/// What has to be read from disk.
#[derive(Debug, Default)]
struct Facts {
    project: String,
    branch: Option<String>,
    /// For each checkpoint on the branch in use, whether its turn changed files.
    checkpoints: Vec<bool>,
}

pub fn spinner(elapsed: Duration) -> char {
    const FRAMES: [char; 4] = ['◐', '◓', '◑', '◒'];
    FRAMES[(elapsed.as_millis() / 200) as usize % FRAMES.len()]
}

impl Status {
    pub fn new(model: &str) -> Self {
        Self {
            mode: Mode::default(),
            approval: Approval::default(),
            runs_command: false,
            sandbox: None,
            check: None,
            model: text::one_line(model, 60),
            context: ContextUse::default(),
            cost: 0.0,
            has_unpriced: false,
            activity: "Working".to_owned(),
            since: None,
            retry_at: None,
            facts: Facts::default(),
            loading: Task::default(),
        }
    }

    pub fn reload(&mut self, cx: &mut Cx) {
        let (conversation, git) = (cx.conversation.clone(), cx.services.git.clone());
        self.loading = cx.run(move |history| {
            let name = history.project.root().file_name().unwrap_or("/".as_ref()).to_string_lossy();
            let timeline = history.timeline(&conversation)?;
            let turns = timeline.iter().filter(|row| row.depth == 0 && row.place != Place::Now);
            Ok(Facts {
                project: text::one_line(&name, 30),
                branch: git.branch().map(|branch| text::one_line(&branch, 30)),
                checkpoints: turns.map(|turn| !turn.files.is_empty()).collect(),
            })
        });
    }

    pub fn catch_up(&mut self, cx: &mut Cx) {
        if let Some(facts) = cx.receive(&mut self.loading) {
            self.facts = facts;
        }
    }

    pub fn apply(&mut self, event: &Event, cx: &mut Cx) {
        match event {
            Event::Activity(Activity::Running(_)) => self.runs_command = true,
            Event::ToolResult { .. } => self.runs_command = false,
            Event::Prompt(_) | Event::Opened { .. } => self.check = None,
            Event::Done(_) => _ = self.check.take_if(|check| *check == Check::Running),
            _ => {}
        }
        let activity = match event {
            Event::Model(model) => return self.model = text::one_line(model, 60),
            Event::Sandbox(confined) => return self.sandbox = Some(*confined),
            Event::Check(check) => return self.check = Some(*check),
            Event::Activity(Activity::Waiting | Activity::Continuing) => {
                "Waiting for the model".to_owned()
            }
            Event::Activity(Activity::Calling { name, bytes }) => {
                format!("Preparing {} ({})", text::one_line(name, 40), text::bytes(*bytes as u64))
            }
            Event::Activity(Activity::Running(_)) => "Running a command".to_owned(),
            Event::Activity(Activity::Locked) => {
                "Waiting for another Belay in this project".to_owned()
            }
            Event::Activity(Activity::Compacting) => "Summarising the conversation".to_owned(),
            Event::Reasoning(_) => "Thinking".to_owned(),
            Event::Text(_) => "Writing".to_owned(),
            Event::Prompt(_) | Event::ToolCall { .. } | Event::ToolResult { .. } => {
                "Working".to_owned()
            }
            Event::Retry { failure, wait } => {
                self.activity = text::one_line(&failure.message, 300);
                return self.retry_at = Some(cx.now + *wait);
            }
            Event::Control { mode, approval } => {
                return (self.mode, self.approval) = (*mode, *approval);
            }
            Event::Context(context) => return self.context = *context,
            Event::Usage { cost: Some(cost), .. } => return self.cost += cost,
            Event::Usage { cost: None, .. } => return self.has_unpriced = true,
            Event::Done(_) => {
                (self.since, self.retry_at, self.activity) = (None, None, "Working".to_owned());
                return self.reload(cx);
            }
            _ => return,
        };
        (self.activity, self.retry_at) = (activity, None);
        self.since.get_or_insert(cx.now);
    }

    pub fn header(
        &self,
        width: u16,
        git: &BTreeMap<PathBuf, ChangeKind>,
        theme: &Theme,
    ) -> Line<'static> {
        let (approval, style) = match (self.mode, self.approval) {
            (Mode::Ask | Mode::Plan, _) => ("read-only", theme.muted),
            (_, Approval::Always) => ("asks first", theme.muted),
            (_, Approval::Trusted) => ("trusted", theme.warning),
            (_, Approval::Yolo) => ("never asks", theme.error.bold()),
        };
        let model = text::ellipsize(&self.model, usize::from(width / 3));
        let right = vec![
            Span::styled(
                format!(" {} ", self.mode.name().to_uppercase()),
                theme.of_mode(self.mode),
            ),
            Span::styled(format!(" {approval}"), style),
            match self.sandbox {
                Some(true) => Span::styled(" · sandbox", theme.success),
                Some(false) => Span::styled(" · no sandbox", theme.warning),
                None => Span::raw(""),
            },
            Span::styled(format!(" · {model} "), theme.muted),
        ];
        let name = vec![
            Span::styled(" belay  ", theme.accent.bold()),
            Span::raw(format!("{}  ", self.facts.project)),
        ];
        let mut branch = self.facts.branch.clone().unwrap_or_default();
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

    /// What the agent is doing, and for how long. `step` is the item of the plan that it is on.
    pub fn activity(&self, step: Option<&str>, width: u16, cx: &Cx) -> Line<'static> {
        let elapsed = self.since.map_or(Duration::ZERO, |since| cx.now - since);
        let marker = vec![Span::styled(format!("{} ", spinner(elapsed)), cx.theme.accent)];
        if let Some(at) = self.retry_at {
            let wait = at.saturating_duration_since(cx.now).as_secs_f64().ceil();
            let text =
                Span::styled(format!("Retrying in {wait} s: {}", self.activity), cx.theme.warning);
            return spread(marker, text, Vec::new(), width.into());
        }
        let text = step.map_or(self.activity.clone(), |step| format!("{} · {step}", self.activity));
        let time = Span::styled(format!("{} s", elapsed.as_secs()), cx.theme.muted);
        spread(marker, Span::styled(text, cx.theme.muted), vec![time], width.into())
    }

    /// The strip of checkpoints, the context meter and the cost, in full or in short.
    pub fn gauges(&self, roomy: bool, theme: &Theme) -> [Vec<Span<'static>>; 2] {
        let checkpoints = &self.facts.checkpoints;
        let shown = &checkpoints[checkpoints.len().saturating_sub(if roomy { STRIP } else { 1 })..];
        let strip: String =
            shown.iter().map(|&changed| if changed { "●─" } else { "○─" }).collect();
        let mut spans =
            vec![Span::styled(format!(" {strip}"), theme.muted), Span::styled("◉", theme.accent)];
        let count = if roomy {
            text::count(checkpoints.len(), "checkpoint")
        } else {
            checkpoints.len().to_string()
        };
        spans.extend(
            (!checkpoints.is_empty()).then(|| Span::styled(format!(" {count}"), theme.muted)),
        );

        let strip = std::mem::take(&mut spans);
        let ContextUse { used, window } = self.context;
        let percent = window.map(|window| (used * 100).div_ceil(window.max(1)));
        spans.push(Span::styled(if roomy { "   context " } else { "  ctx " }, theme.muted));
        let style = match percent {
            Some(90..) => theme.error,
            Some(70..) => theme.warning,
            _ => Style::new(),
        };
        if roomy {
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
        let cost = dollars(Some(self.cost)) + if self.has_unpriced { "+" } else { "" };
        spans.extend((self.cost > 0.0).then(|| Span::styled(format!("  {cost}"), theme.muted)));
        spans.extend(self.check.map(|check| match check {
            Check::Running => Span::styled("  ◐ check", theme.accent),
            Check::Passed => Span::styled("  ✓ check", theme.success),
            Check::Failed { attempt, of } => {
                Span::styled(format!("  ✗ check {attempt}/{of}"), theme.error)
            }
        }));
        [strip, spans]
    }
}
