//! One piece of work from start to end, as for `belay agent`.

use anyhow::Result;

use super::terminal::{self, Keyboard};
use super::{Printer, Style, ask};
use crate::protocol::{Client, Done, Event, Op, Status};
use crate::util::Signals;

/// Prints the end of a turn that has run elsewhere, and returns its exit status. `cause` is the
/// error or the notice that says why it ended short.
pub fn print_ending(
    conversation: String,
    cause: Option<Event>,
    done: Done,
    style: Box<dyn Style>,
) -> u8 {
    let (mut printer, code) = (Printer::new(Status::default(), style), done.exit_code());
    let opened = Event::Opened { id: conversation, history: Vec::new() };
    [Some(opened), cause, Some(Event::Done(done))]
        .iter()
        .flatten()
        .for_each(|event| printer.print(event));
    code
}

/// Sends `work`, prints what happens until it is done, shuts the agent down, and returns the exit
/// status. Reviews and questions are asked on `keyboard`. A signal stops the work.
pub async fn run(
    mut client: Client,
    work: Op,
    style: Box<dyn Style>,
    keyboard: Option<Keyboard>,
) -> Result<u8> {
    let mut printer = Printer::new(std::mem::take(&mut client.state.status), style);
    let mut signals = Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    let ops = client.ops.clone();
    ops.send(work).await?;
    let mut has_sent_cancel = false;
    let done = loop {
        let event = tokio::select! {
            event = client.next_event() => event?,
            _ = signals.next() => {
                ops.send(Op::Cancel).await?;
                continue;
            }
        };
        if let Event::Done(done) = event {
            break done;
        }
        printer.print(&event);
        // With nobody reading, the work would go on unseen.
        if terminal::has_lost_output() && !std::mem::replace(&mut has_sent_cancel, true) {
            ops.send(Op::Cancel).await?;
        }
        if let (Event::Review(_) | Event::Question(_), Some(request), Some(keyboard)) =
            (&event, &printer.agent.status.request, &keyboard)
        {
            let op = tokio::select! {
                answer = ask::answer(request, keyboard, &ops) => answer,
                _ = signals.next() => Op::Cancel,
            };
            ops.send(op).await?;
        }
    };
    // `done` is promised to be the last line, and to mean that nothing is left running.
    client.shut_down().await;
    let code = done.exit_code();
    printer.print(&Event::Done(done));
    Ok(code)
}
