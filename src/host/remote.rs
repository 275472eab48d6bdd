//! A window's end of its connection to a host, and starting and stopping hosts.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, kill_process};
use tokio::sync::mpsc;

use super::registry::other_version;
use super::wire::{self, Greeting, Receiver, Sender};
use super::{COMMAND, HostSpec, LiveHost, Registry};
use crate::protocol::{Client, Closure, Event, Failure, FailureKind, OpSender, State, Submission};

/// How long a running host gets to answer, and one that is stopping to make way for the next.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);
/// How many ops may wait for a host. Each key that is typed at a process is one.
const MAX_UNSENT: usize = 1 << 16;
/// How often a host is started that then ends without a word.
const MAX_STARTS: u32 = 3;

/// Returns a client of the conversation `id` at once, and connects it in the background. If the
/// conversation has no host, one is started from `spec`.
///
/// The client's state is empty, and its ops wait until it has joined. Its first event is `Joined`,
/// and its last is `Closed`.
pub(crate) fn connect_or_start(registry: Registry, id: String, spec: Option<HostSpec>) -> Client {
    let ((ops, submissions), (sink, events)) = (mpsc::channel(MAX_UNSENT), mpsc::channel(1024));
    tokio::spawn(async move {
        let relayed = async {
            let (receiver, sender) = reach(&registry, &id, spec).await?;
            let sending = tokio::spawn(forward_ops(submissions, sender));
            let closure = forward_events(receiver, &sink).await;
            sending.abort();
            closure.with_context(|| other_version(&id, &Greeting::own().version))
        };
        let closure = relayed.await.unwrap_or_else(|error| {
            let failure = Failure::permanent(FailureKind::Other, format!("{error:#}"));
            Closure::Refused { failure, is_usage: false }
        });
        _ = sink.send(Event::Closed(closure)).await;
    });
    Client { state: State::default(), ops: OpSender::new(ops), events }
}

/// Like [`connect_or_start`], for a host that is running.
pub fn connect(registry: Registry, id: &str) -> Client {
    connect_or_start(registry, id.to_owned(), None)
}

/// Connects to the conversation's host, and reads its greeting. Hosts start and stop at any moment, so
/// this goes on trying until one has answered.
async fn reach(
    registry: &Registry,
    id: &str,
    spec: Option<HostSpec>,
) -> Result<(Receiver, Sender)> {
    let (deadline, mut starts) = (Instant::now() + PATIENCE, 0);
    let is_silent = || {
        format!(
            "the conversation {id} does not answer. End it with `belay stop {id}`, and then resume it"
        )
    };
    loop {
        let greeted = if registry.get(id).is_none() {
            let spec = spec
                .as_ref()
                .with_context(|| format!("the conversation {id} is no longer live"))?;
            starts += 1;
            ensure!(
                starts <= MAX_STARTS,
                "the conversation's process ends as soon as it starts. `belay doctor` says where the log is"
            );
            let (mut receiver, sender) =
                start(spec).await.context("cannot start the conversation's process")?;
            receiver.next::<Greeting>().await?.map(|greeting| (greeting, receiver, sender))
        } else if let Ok((mut receiver, sender)) = registry.connect(id).map(wire::split) {
            let greeting = tokio::time::timeout_at(deadline.into(), receiver.next()).await;
            greeting.ok().with_context(is_silent)??.map(|greeting| (greeting, receiver, sender))
        } else {
            None
        };
        match greeted {
            Some((greeting, receiver, sender)) if greeting == Greeting::own() => {
                return Ok((receiver, sender));
            }
            Some((greeting, ..)) => bail!(other_version(id, &greeting.version)),
            None if Instant::now() > deadline => bail!(is_silent()),
            None => tokio::time::sleep(POLL * (1 + starts * starts)).await,
        }
    }
}

/// Starts a host, whose standard input is its connection to this process.
async fn start(spec: &HostSpec) -> Result<(Receiver, Sender)> {
    let (ours, theirs) = StdStream::pair()?;
    let mut command = tokio::process::Command::from(crate::util::own_program()?);
    command.arg(COMMAND).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    command
        .current_dir(if spec.started_in.is_dir() { &spec.started_in } else { &spec.folder })
        .spawn()?;
    ours.set_nonblocking(true)?;
    let (receiver, mut sender) = wire::split(ours.try_into()?);
    drop(command);
    sender.send(spec).await?;
    Ok((receiver, sender))
}

async fn forward_ops(mut submissions: mpsc::Receiver<Submission>, mut sender: Sender) {
    while let Some(submission) = submissions.recv().await
        && sender.send(&submission).await.is_ok()
    {}
}

/// Passes events on until the host closes the connection, and returns why it did.
async fn forward_events(mut receiver: Receiver, sink: &mpsc::Sender<Event>) -> Result<Closure> {
    let mut closure = Closure::Lost;
    while let Some(event) = receiver.next().await? {
        match event {
            Event::Closed(given) => closure = given,
            event => _ = sink.send(event).await,
        }
    }
    Ok(closure)
}

/// Ends a host with its work and its processes, and waits until it has exited. This works on a host of
/// any version, and on one that hangs.
pub async fn stop(registry: &Registry, host: &LiveHost) -> Result<()> {
    host.check_lineage()?;
    let id = &host.listing.id;
    let Some(lock) = registry.open_lock(id) else { return Ok(()) };
    let pid = registry.pid(id);
    for signal in [Signal::TERM, Signal::KILL] {
        if let Some(pid) = pid {
            // A host that is suspended takes no TERM until it goes on.
            _ = kill_process(pid, signal).and_then(|()| kill_process(pid, Signal::CONT));
        }
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if lock.try_lock_shared().is_ok() {
                drop(lock);
                // Looking clears the files of a host that had to be killed.
                registry.get(id);
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    }
    bail!(
        "the conversation {id} does not stop. Its process is {}, perhaps on another machine",
        host.listing.pid
    )
}
