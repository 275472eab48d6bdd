//! Deciding which hosts the commands in the sandbox may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Ruling, Unanswered, User};
use crate::config::{Grants, Host};
use crate::process::sandbox::Supervisor;
use crate::protocol::{Answer, Event, Proposal, Review};

/// The kind of action that accepting all of these reviews covers.
const PUBLIC_HOSTS: &str = "public hosts";

/// The hosts that were refused, each with the refusal as it is worded for the model.
pub type Refusals = BTreeMap<String, String>;

/// The hosts that need no review. Clones share the list.
#[derive(Debug, Clone, Default)]
pub struct AllowedHosts {
    hosts: Arc<Mutex<Vec<Host>>>,
    /// Holds the hosts that were accepted in this conversation, one on each line.
    file: Option<PathBuf>,
}

impl AllowedHosts {
    pub fn new(listed: &[Host]) -> Self {
        Self { hosts: Arc::new(Mutex::new(listed.to_vec())), file: None }
    }

    /// Adds the hosts that `file` has from earlier runs of the conversation, and keeps new ones there.
    pub fn keep_in(&mut self, file: PathBuf) {
        let accepted = crate::config::read_settings(&file).unwrap_or_default();
        self.hosts.lock().extend(accepted.lines().flat_map(str::parse::<Host>));
        self.file = Some(file);
    }

    /// A private host is covered only by an entry that names its port.
    fn cover(&self, host: &Host, is_private: bool) -> bool {
        self.hosts.lock().iter().any(|it| it.covers(host) && (it.port.is_some() || !is_private))
    }

    fn add(&self, host: &Host) -> io::Result<()> {
        self.hosts.lock().push(host.clone());
        let Some(file) = &self.file else { return Ok(()) };
        writeln!(File::options().append(true).create(true).open(file)?, "{host}")
    }
}

/// Asks the user about each new host, and sees to it that the model hears of every refusal.
#[derive(Debug, Clone)]
pub struct HostAuthorizer {
    allowed: AllowedHosts,
    grants: Option<Grants>,
    user: User,
    /// Held while one connection is decided, so that fifty connections to a host make one review.
    deciding: Arc<tokio::sync::Mutex<()>>,
    /// The refusals since the command that is being waited for began. `None` while there is none.
    refusals: Arc<Mutex<Option<Refusals>>>,
}

/// A connection that needs the user's consent.
struct Wanted {
    host: Host,
    is_private: bool,
    /// What else accepting does, as a sentence.
    sequel: &'static str,
    /// Cancelled once nothing waits for the answer.
    abandoned: CancellationToken,
}

impl HostAuthorizer {
    pub fn new(allowed: AllowedHosts, grants: Option<Grants>, user: User) -> Self {
        Self { allowed, grants, user, deciding: Arc::default(), refusals: Arc::default() }
    }

    /// Awaits a command, and also returns the refusals that came meanwhile.
    pub async fn during<T>(&self, command: impl Future<Output = T>) -> (T, Refusals) {
        *self.refusals.lock() = Some(Refusals::new());
        let result = command.await;
        (result, self.refusals.lock().take().unwrap_or_default())
    }

    /// Asks to open the machine's service on `port` for a command that has just failed to reach it.
    pub async fn open_for_second_run(&self, port: u16) -> Result<(), String> {
        self.decide(&Host::localhost(port), true, " The command then runs again.").await
    }

    async fn decide(
        &self,
        host: &Host,
        is_private: bool,
        sequel: &'static str,
    ) -> Result<(), String> {
        if self.allowed.cover(host, is_private) {
            return Ok(());
        }
        // The asking is a task of its own, so that it can close its review if this future is dropped.
        let abandoned = CancellationToken::new();
        let _waiting = abandoned.clone().drop_guard();
        let wanted = Wanted { host: host.clone(), is_private, sequel, abandoned };
        tokio::spawn(self.clone().decide_in_turn(wanted))
            .await
            .map_err(|error| error.to_string())?
    }

    async fn decide_in_turn(self, mut wanted: Wanted) -> Result<(), String> {
        let _deciding = self.deciding.lock().await;
        if self.allowed.cover(&wanted.host, wanted.is_private) {
            return Ok(());
        }
        wanted.host.port.take_if(|_| !wanted.is_private);
        let (approvals, name) = (&self.user.approvals, wanted.host.to_string());
        let (why, is_new) = match approvals.refusal_for_turn(&name) {
            Some(why) => (why, false),
            None => match self.ask(&wanted).await {
                Ok(()) => return Ok(()),
                Err(why) => (why, true),
            },
        };
        let refusal = format!("The sandbox did not connect to {name}. {why}");
        let is_awaited = self
            .refusals
            .lock()
            .as_mut()
            .map(|all| all.insert(name.clone(), refusal.clone()))
            .is_some();
        if is_new && !is_awaited {
            self.user.inbox.note(&refusal);
            if !approvals.is_attended() {
                approvals.record(Ruling::Blocked(&name));
            }
        }
        Err(refusal)
    }

    /// The error says why the answer is no. A no from the user holds until the next turn.
    async fn ask(&self, wanted: &Wanted) -> Result<(), String> {
        let (Wanted { host, is_private, sequel, abandoned }, User { approvals, events, inbox, .. }) =
            (wanted, &self.user);
        let review = |id| {
            let text = format!(
                "Connect to {host}\n\nEvery command in the sandbox may do so for the rest of this conversation.{sequel}"
            );
            let caution = "It is on this machine or on a private network";
            Event::Review(Review {
                cautions: is_private.then(|| caution.to_owned()).into_iter().collect(),
                kind: (!is_private).then(|| PUBLIC_HOSTS.to_owned()),
                rules: vec![format!("host {host}")],
                ..Review::plain(id, "Let the sandbox reach a host", Proposal::Other(text))
            })
        };
        let answer = match () {
            () if !is_private && approvals.accepts_all(PUBLIC_HOSTS) => Ok(Some(Answer::ACCEPT)),
            () if abandoned.is_cancelled() && approvals.is_attended() => Ok(None),
            () => approvals.ask_until(review, abandoned.cancelled()).await,
        };
        let refuse = |why: String| {
            approvals.refuse_for_turn(&host.to_string(), why.clone());
            Err(why)
        };
        let mut saved = Ok(());
        match answer {
            Ok(Some(Answer::Accept { all, comment, .. })) => {
                if all && !is_private {
                    approvals.accept_for_turn(PUBLIC_HOSTS);
                }
                comment.inspect(|it| {
                    inbox.note(format!("The user allowed {host}, and comments: {it}"))
                });
            }
            Ok(Some(Answer::AcceptAndSave)) => {
                saved = self.grants.iter().try_for_each(|grants| grants.save_host(host));
            }
            Ok(Some(Answer::Reject { reason: Some(reason) })) => {
                approvals.record(Ruling::SentBack(&[]));
                return refuse(format!("The user rejected that: {reason}"));
            }
            Ok(Some(_)) => {
                approvals.record(Ruling::Denied);
                return refuse("The user rejected that. Do not try it again.".to_owned());
            }
            Ok(None) => return Err("The command gave up before the user had answered.".to_owned()),
            Err(Unanswered::Cancelled) => {
                return refuse("The user has stopped the turn.".to_owned());
            }
            Err(Unanswered::Unattended) => {
                let notice = format!(
                    "Nobody can allow the sandbox to reach {host}. To allow it, add \"{host}\" to `sandbox.hosts`."
                );
                events.notice(notice).await;
                return refuse("It is not in `sandbox.hosts`, and nobody is here to allow it. Say what was not done.".to_owned());
            }
        }
        approvals.record(Ruling::Accepted(&[]));
        if let Err(error) = self.allowed.add(host).map_err(Into::into).and(saved) {
            events.notice(format!("{host} may be asked for again after you quit: {error:#}")).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Supervisor for HostAuthorizer {
    async fn authorize(&self, host: &Host, is_private: bool) -> Result<(), String> {
        self.decide(host, is_private, "").await
    }

    fn opened_ports(&self) -> BTreeSet<u16> {
        let hosts = self.allowed.hosts.lock();
        hosts.iter().filter(|host| host.is_localhost()).filter_map(|host| host.port).collect()
    }

    async fn report(&self, news: String) {
        if self.user.events.is_first_mention(&news) {
            self.user.inbox.note(&news);
            self.user.events.notice(news).await;
        }
    }
}
