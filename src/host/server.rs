//! The host's main loop: it lets windows in, publishes its listing, and exits when it is not needed.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream as StdStream;
use std::time::Duration;

use anyhow::Result;
use rustix::fs::FileType;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::connection::{self, Feed};
use super::listing::Publisher;
use super::registry::{NOT_FOR_COMMANDS, Registration};
use super::wire::{self, Sender};
use super::{HostSpec, Registry, UsageError, log};
use crate::agent::{self, Handle};
use crate::process::{Jobs, Lineage};
use crate::protocol::{
    AgentGone, Client, Closure, Event, Failure, FailureKind, Op, OpId, OpSender, Status,
    Submission, Time,
};
use crate::util::{Signals, at, release_memory};

/// The one argument with which a window starts a host.
pub const COMMAND: &str = "host";
/// How long windows get to take the last events.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// How often a host without windows makes sure that it can still be reached.
const SOCKET_CHECK: Duration = Duration::from_secs(5);

/// If a window has started this process as a host, returns the connection to that window, and cuts all
/// other ties to its terminal. Call this before any file is opened.
pub fn take_first_window() -> Option<StdStream> {
    let input = rustix::fs::fstat(io::stdin()).ok()?;
    if !std::env::args_os().skip(1).eq([COMMAND])
        || FileType::from_raw_mode(input.st_mode) != FileType::Socket
    {
        return None;
    }
    _ = rustix::process::setsid();
    // A pipe or a lock that the window inherited must not be held for as long as the work lasts.
    let names = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let inherited =
        Vec::from_iter(names.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok()));
    for descriptor in inherited.into_iter().filter(|&it| it > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    let window = io::stdin().as_fd().try_clone_to_owned().ok()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null").ok()?).ok()?;
    Some(window.into())
}

/// Hosts the conversation that `first_window` asks for, until the agent has ended.
pub async fn serve(first_window: StdStream) -> Result<()> {
    first_window.set_nonblocking(true)?;
    let (mut receiver, sender) = wire::split(first_window.try_into()?);
    let Some(spec) = receiver.next::<HostSpec>().await? else { return Ok(()) };
    match Host::start(&spec).await {
        Ok(Some((mut host, client))) => {
            host.windows.spawn(connection::serve(receiver, sender, client, host.agent.clone()));
            host.run().await;
        }
        // The window looks again, and finds the host that was first.
        Ok(None) => {}
        Err(error) => {
            let kind = error.downcast_ref::<Failure>().map_or(FailureKind::Config, |it| it.kind);
            let failure = Failure::permanent(kind, format!("{error:#}"));
            let is_usage = error.is::<UsageError>();
            connection::refuse(sender, Closure::Refused { failure, is_usage }).await;
        }
    }
    Ok(())
}

struct Host {
    agent: Handle,
    /// The host is a client of the agent too. These are its ops, its events, and their sum.
    ops: OpSender,
    feed: Feed,
    status: Status,
    jobs: Jobs,
    registration: Registration,
    publisher: Publisher,
    listener: UnixListener,
    is_stopping: bool,
    /// The lineage that a process needs in order to be let in.
    lineage: Lineage,
    signals: Signals,
    windows: JoinSet<Sender>,
    /// The windows that have left, and wait to learn whether the host exits.
    leaving: Vec<Sender>,
    exit_check: ExitCheck,
    outlives_windows: bool,
}

/// An agent that seems idle may have ops that it has yet to take. So before the host exits, it sends an
/// op of its own, and exits only if the agent is still idle when that is acknowledged.
#[derive(PartialEq, Eq)]
enum ExitCheck {
    NotSent,
    Sent(OpId),
    Acknowledged,
}

impl Host {
    /// Starts the agent, and also returns the client for the first window. `None` if the conversation
    /// has a host already.
    async fn start(spec: &HostSpec) -> Result<Option<(Self, Client)>> {
        log::start(&spec.folders)?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        let lineage = Lineage::own();
        Lineage::descend()?;
        let Some(registration) = Registry::new(&spec.folders).claim(&spec.id)? else {
            return Ok(None);
        };
        let publisher = Publisher::start(spec, lineage, &registration)?;
        let listener = registration.listen()?;

        let setup = spec.setup().await?;
        let signals = Signals::watch(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
        let jobs = setup.services.jobs.clone();
        log::redact_with(jobs.redactor());
        let ([Client { state, ops, events }, first], agent) = agent::spawn(setup).await?;
        let host = Self {
            agent,
            ops,
            feed: Feed::new(events),
            status: state.status,
            jobs,
            registration,
            publisher,
            listener,
            is_stopping: false,
            lineage,
            signals,
            windows: JoinSet::new(),
            leaving: Vec::new(),
            exit_check: ExitCheck::NotSent,
            outlives_windows: spec.demo.is_none(),
        };
        Ok(Some((host, first)))
    }

    async fn run(mut self) {
        let mut socket_check = tokio::time::interval(SOCKET_CHECK);
        socket_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_alone = self.windows.is_empty();
            tokio::select! {
                batch = self.feed.next() => match batch {
                    Some(events) => self.on_events(&events),
                    None => break,
                },
                signal = self.signals.next() => if signal != libc::SIGHUP {
                    self.stop();
                },
                Ok((stream, _)) = self.listener.accept() => self.admit(stream),
                Some(left) = self.windows.join_next() => self.leaving.extend(left),
                Some(()) = at(self.publisher.due()) => {}
                // If Belay's folder was deleted, nobody could ever answer or stop this host.
                _ = socket_check.tick(), if is_alone => if !self.registration.has_socket() {
                    self.stop();
                },
            }
            self.stop_if_not_needed();
            self.publisher.publish(
                &self.status,
                self.windows.len(),
                self.jobs.redactor(),
                &self.registration,
            );
        }
        self.stop();
        let told = tokio::time::timeout(LAST_WAIT, self.windows.join_all()).await;
        self.registration.end_with_process();
        // The connections close as the process exits, so a window that sees that can count on it.
        std::mem::forget((told, self.leaving));
    }

    fn on_events(&mut self, events: &[Event]) {
        for event in events {
            self.status.apply(event, Time::ZERO);
            self.publisher.note(event);
            if matches!(event, Event::Done(_)) {
                tokio::task::spawn_blocking(release_memory);
            }
            if matches!(event, Event::Ack { op, .. } if self.exit_check == ExitCheck::Sent(*op)) {
                self.exit_check = ExitCheck::Acknowledged;
            }
        }
    }

    /// Lets a process in if it is the user's own, and no conversation has started it.
    fn admit(&mut self, stream: UnixStream) {
        let peer =
            stream.peer_cred().ok().filter(|it| it.uid() == rustix::process::geteuid().as_raw());
        if self.is_stopping {
            return;
        }
        let Some(peer) = peer else { return tracing::warn!("another user tried to connect") };
        let (receiver, sender) = wire::split(stream);
        if !peer.pid().is_some_and(|pid| self.lineage.admits(pid)) {
            tracing::warn!(pid = peer.pid(), "a conversation's command was not let in");
            let failure = Failure::permanent(FailureKind::Other, NOT_FOR_COMMANDS);
            tokio::spawn(connection::refuse(sender, Closure::Refused { failure, is_usage: false }));
        } else {
            // The agent may be waiting for this loop to take its events, so the loop must not wait for it.
            let agent = self.agent.clone();
            self.windows.spawn(async move {
                match agent.connect().await {
                    Ok(client) => connection::serve(receiver, sender, client, agent).await,
                    Err(AgentGone) => sender,
                }
            });
        }
    }

    fn stop_if_not_needed(&mut self) {
        if self.is_stopping {
            return;
        }
        // The list of jobs is asked, as the event of a new process may come after the turn's end. The
        // status is asked too, as the turn log learns how a process ended only from its last event.
        let has_work = || {
            self.status.is_busy()
                || self.status.running_processes().next().is_some()
                || self.jobs.background().iter().any(|(_, job)| job.ended().is_none())
        };
        if !self.windows.is_empty() || (self.outlives_windows && has_work()) {
            self.exit_check = ExitCheck::NotSent;
            self.leaving.clear();
        } else if self.exit_check == ExitCheck::NotSent {
            let submission = Submission::from(Op::View(None));
            self.exit_check = ExitCheck::Sent(submission.id);
            self.send(submission);
        } else if self.exit_check == ExitCheck::Acknowledged {
            self.stop();
        }
    }

    /// Lets no more windows in, and has the agent shut down.
    fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.registration.withdraw_socket();
            self.send(Op::Shutdown.into());
        }
    }

    /// Does not wait, as an agent whose events are not taken takes no ops either.
    fn send(&self, submission: Submission) {
        let ops = self.ops.clone();
        tokio::spawn(async move { ops.send(submission).await });
    }
}
