//! Random text and events. The events come in any order, and not only in those that an agent sends.

use std::path::Path;
use std::time::Duration;

use belay::protocol::*;
use fastrand::Rng;

pub fn text(rng: &mut Rng) -> String {
    let alphabet = [
        "a",
        "r ",
        "漢",
        "👩‍👩‍👧",
        "e\u{301}",
        "\n",
        "\t",
        "\n```rust\n",
        "|a|b|\n|-|-|\n",
        "\x1b[2J",
        "@",
        "/",
    ];
    (0..rng.usize(..40)).filter_map(|_| rng.choice(alphabet)).collect()
}

/// A review has the id `id`, and a question the id 0. A problem is in `file`.
pub fn event(rng: &mut Rng, id: RequestId, file: &Path) -> Event {
    let (words, call) = (text(rng), rng.u8(..2).to_string());
    let review = |proposal| {
        let (cautions, rules, kind) =
            (vec![words.clone()], vec![words.clone()], Some("writes".into()));
        Event::Review(Review { cautions, rules, kind, ..Review::plain(id, "Review", proposal) })
    };
    let failure = Failure::transient(FailureKind::Server, &words);
    match rng.u8(..34) {
        0 => Event::Prompt(words),
        1..4 => Event::Text(words),
        4 => Event::Reasoning(words),
        5 => review(Proposal::Command { command: text(rng), folder: text(rng) }),
        6 => {
            let [before, after] = [text(rng), text(rng)].map(|it| Some(it.as_bytes().into()));
            review(Proposal::Edit(FileEdit { path: text(rng), before, after }))
        }
        7 => Event::Question(Question {
            id: RequestId(0),
            call,
            text: words,
            options: vec![text(rng)],
        }),
        8 | 9 => Event::RequestClosed(RequestId(id.0.saturating_sub(rng.u64(..4)))),
        10 => {
            let item =
                |status| PlanItem { agent: Some(call.clone()), ..PlanItem::new(&words, status) };
            let steps = [
                vec![item(PlanStatus::Done); rng.usize(..5)],
                vec![item(PlanStatus::InProgress); rng.usize(..5)],
            ];
            Event::Plan(steps.concat())
        }
        11 if rng.bool() => Event::ToolCall {
            parent: None,
            call: ToolCall { id: "answer".into(), name: "a".into(), arguments: 1.into() },
            title: words,
            kind: ToolKind::Answer,
        },
        11 | 12 => Event::ToolCall {
            parent: None,
            call: ToolCall { id: call, name: "a".into(), arguments: 1.into() },
            title: words,
            kind: ToolKind::Execute,
        },
        13 | 14 => Event::ToolOutput { id: call, tail: words },
        15 => {
            let status =
                rng.choice([ToolStatus::Ok, ToolStatus::Failed, ToolStatus::Refused]).unwrap();
            Event::ToolResult {
                result: ToolResult::new(call, status, words),
                summary: text(rng),
                details: Box::default(),
            }
        }
        16..19 => {
            let (running, calling) =
                (Activity::Running(call), Activity::Calling { name: words, bytes: 9 });
            let all =
                [Activity::Waiting, Activity::Continuing, Activity::Compacting, running, calling];
            Event::Activity(rng.choice(all).unwrap())
        }
        19 => Event::Retry { failure, wait: Duration::from_secs(rng.u64(..9)) },
        20 => Event::Queued(vec![words; rng.usize(..5)]),
        21 => Event::Started,
        22 => Event::Done(Done::because(
            rng.choice([DoneReason::Finished, DoneReason::Interrupted]).unwrap(),
        )),
        23 => Event::Error(failure),
        24 => Event::Notice(words),
        25 => Event::Report { title: "Report".into(), text: words },
        26 => {
            Event::Opened { id: call, history: vec![Event::Prompt(words), Event::Text(text(rng))] }
        }
        27 => Event::Usage { usage: Usage::default(), cost: rng.bool().then_some(0.25) },
        28 => Event::Context(ContextUse {
            used: rng.u64(..99_000),
            window: rng.bool().then_some(99_000),
        }),
        29 => Event::Check(
            rng.choice([Check::Running, Check::Passed, Check::Failed { attempt: 1, of: 3 }])
                .unwrap(),
        ),
        30 => {
            let control = Event::Control { mode: Mode::Plan, approval: Approval::Trusted };
            rng.choice([control, Event::Model(words), Event::Sandbox(true)]).unwrap()
        }
        31 => Event::Process(Box::new(Process {
            id: ProcessId(rng.u32(2..5)),
            pid: 1,
            command: words,
            has_terminal: rng.bool(),
            age: Duration::from_secs(rng.u64(..200)),
            exit: rng.bool().then_some(Exit::Code(1)),
            latest: vec![text(rng)],
            screen: Screen::default(),
        })),
        32 => Event::ProcessRemoved(ProcessId(rng.u32(2..5))),
        _ => {
            let problem = Problem {
                path: file.into(),
                line: 1,
                severity: Severity::Error,
                message: "wrong".into(),
            };
            Event::Problems(vec![problem; rng.usize(..2)])
        }
    }
}
