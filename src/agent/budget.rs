//! Counting what requests use, and enforcing the limits on that.
//!
//! There are two kinds of limit. A *budget* comes from flags such as `--max-cost`, belongs to one
//! conversation, and starts afresh after it has stopped a turn. A *cap* comes from the config, and
//! covers all conversations over a day, a week or a month. A limit on cost refuses any request whose
//! cost it could not count.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::external::ExternalAgent;
use crate::config::Endpoint;
use crate::config::limits::{Cap, UsageSettings};
use crate::history::conversation::{CostLimit, Spender, Store};
use crate::model::{Charge, Model, Price};
use crate::pipeline::{EventSink, Interrupts};
use crate::protocol::{Event, Usage};
use crate::util::{dollars, text};

/// The most that a conversation may use before it stops. It is stored, so change it compatibly.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub requests: Option<u64>,
    pub tokens: Option<u64>,
    /// Only the time during which a turn runs is counted.
    pub time: Option<Duration>,
    /// In US dollars.
    pub cost: Option<f64>,
}

/// Counts every request of one agent, those of its subagents included. Clones share the counts.
#[derive(Debug, Clone)]
pub struct BudgetTracker {
    /// The budget that this run was given, which replaces the one that a conversation has stored.
    given: Budget,
    caps: Arc<UsageSettings>,
    store: Store,
    events: EventSink,
    /// The sinks of the subagents whose use this is, which are told of it too.
    subagents: Vec<EventSink>,
    spending: Arc<Mutex<Spending>>,
    is_aside: bool,
    share: Option<Arc<Mutex<Share>>>,
}

/// The part of an agent that shares another's budget.
#[derive(Debug)]
struct Share {
    /// Its own cost so far. `None` once a price is unknown.
    cost: Option<f64>,
    /// Whether this agent's current request was counted before it was sent. That keeps agents that
    /// share a budget from together starting more requests than it allows.
    has_prepaid: bool,
}

#[derive(Debug, Default)]
struct Spending {
    /// The id of the conversation with which `account` is stored.
    conversation: Option<String>,
    account: Account,
    turn_started: Option<Instant>,
    /// The cost since the agent started, of the requests whose price is known.
    known_cost: f64,
    has_unpriced: bool,
    has_made_request: bool,
    /// Whether the cost of the last request is missing from `account`.
    last_was_unpriced: bool,
    /// Whether that has stopped this turn. The user may then try again.
    has_refused_unpriced: bool,
}

/// A budget, and what was spent since it last ran out. It is stored with the conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Account {
    budget: Budget,
    requests: u64,
    tokens: u64,
    time: Duration,
    cost: f64,
}

impl Spending {
    fn elapsed(&self) -> Duration {
        self.account.time + self.turn_started.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Names the part of the budget that is spent, if one is.
    fn reached_limit(&self) -> Option<String> {
        let spent = &self.account;
        let Budget { requests, tokens, time, cost } = spent.budget;
        let elapsed = self.elapsed();
        Some(if let Some(most) = requests.filter(|&most| spent.requests >= most) {
            format!("{} (--max-turns)", text::count(most as usize, "request"))
        } else if let Some(most) = tokens.filter(|&most| spent.tokens >= most) {
            format!("{most} tokens (--max-tokens)")
        } else if cost.is_some_and(|most| spent.cost >= most) {
            format!("{} (--max-cost)", dollars(cost))
        } else {
            format!("{} s (--max-time)", time.filter(|&most| elapsed >= most)?.as_secs_f64())
        })
    }

    /// The conversation's id and its account, if there is a budget worth storing.
    fn to_store(&self) -> Option<(String, Account)> {
        let id = self.conversation.clone().filter(|_| self.account.budget != Budget::default())?;
        Some((id, self.account.clone()))
    }
}

impl BudgetTracker {
    pub fn new(given: Budget, caps: UsageSettings, store: Store, events: EventSink) -> Self {
        let account = Account { budget: given, ..Account::default() };
        let spending = Arc::new(Mutex::new(Spending { account, ..Spending::default() }));
        let (caps, subagents) = (Arc::new(caps), Vec::new());
        Self { given, caps, store, events, subagents, spending, is_aside: false, share: None }
    }

    /// Counts for the conversation `id`, which goes on with what is left of its own budget unless this
    /// run was given one. This blocks.
    pub fn count_for(&self, id: &str) -> Result<()> {
        let stored =
            (self.given == Budget::default()).then(|| self.store.budget(id)).transpose()?;
        let mut spending = self.spending.lock();
        spending.conversation = Some(id.to_owned());
        if let Some(account) = stored {
            spending.account = account.unwrap_or_default();
        }
        Ok(())
    }

    /// The same tracker for requests beside the turn. Their cost counts, but they use up none of the
    /// turn's requests.
    pub fn aside(&self) -> Self {
        Self { events: self.events.aside(), is_aside: true, ..self.clone() }
    }

    /// The tracker of an agent that works for this one, within this one's turn and from its budget.
    pub fn share(&self) -> Self {
        let share = Some(Arc::new(Mutex::new(Share { cost: Some(0.0), has_prepaid: false })));
        Self { events: self.events.aside(), share, ..self.clone() }
    }

    /// The same tracker for a subagent, whose own `events` also get each `Event::Usage`.
    pub fn reporting_to(mut self, events: EventSink) -> Self {
        self.subagents.push(events);
        self
    }

    /// How much longer the turn may run, if the budget has a time.
    pub fn time_left(&self) -> Option<Duration> {
        let spending = self.spending.lock();
        Some(spending.account.budget.time?.saturating_sub(spending.elapsed()))
    }

    /// The cost since the agent started. `None` if any request's price is unknown.
    pub fn total_cost(&self) -> Option<f64> {
        if let Some(share) = &self.share {
            return share.lock().cost;
        }
        let spending = self.spending.lock();
        (!spending.has_unpriced).then_some(spending.known_cost)
    }

    pub fn has_made_request(&self) -> bool {
        self.spending.lock().has_made_request
    }

    pub fn start_turn(&self) {
        if self.share.is_none() {
            self.spending.lock().turn_started = Some(Instant::now());
        }
    }

    /// Stops the clock, and stores the account. If the budget `was_spent` and has stopped the turn, the
    /// next turn gets a fresh one.
    pub async fn end_turn(&self, was_spent: bool) -> Result<()> {
        if self.share.is_some() {
            return Ok(());
        }
        let to_store = {
            let spending = &mut *self.spending.lock();
            spending.account.time +=
                spending.turn_started.take().map_or(Duration::ZERO, |at| at.elapsed());
            if was_spent && spending.reached_limit().is_some() {
                spending.account =
                    Account { budget: spending.account.budget, ..Account::default() };
                spending.last_was_unpriced = false;
            }
            spending.last_was_unpriced &= !std::mem::take(&mut spending.has_refused_unpriced);
            spending.to_store()
        };
        let Some((id, account)) = to_store else { return Ok(()) };
        self.store.call(move |store| store.save_budget(&id, &account)).await
    }

    /// Whether a budget or a cap forbids another request.
    pub async fn is_spent(&self) -> Result<bool> {
        Ok(self.reached_limit().await?.is_some())
    }

    /// Says which cap or budget is reached, if one is.
    async fn reached_limit(&self) -> Result<Option<String>> {
        if self.caps.periods().iter().any(|period| period.cap != Cap::default()) {
            let caps = self.caps.clone();
            if let Some(cap) = self.store.call(move |store| store.reached_cap(&caps)).await? {
                return Ok(Some(cap));
            }
        }
        let limit = self.spending.lock().reached_limit();
        Ok(limit.map(|it| {
            format!("The budget of {it} is spent. The conversation can go on from here.")
        }))
    }

    fn cost_limit(&self) -> Option<CostLimit> {
        let flag = self.spending.lock().account.budget.cost.map(|_| CostLimit::Flag);
        flag.or(CostLimit::cap_in(&self.caps))
    }

    /// Call this before a turn's request to `model`. Says which limit is reached, if one is, and fails
    /// if a limit on cost could not count the request.
    pub async fn check_model(
        &self,
        model: &Model,
        interrupts: &Interrupts,
    ) -> Result<Option<String>> {
        let reached = self.reached_limit().await?;
        if let Some(share) = self.share.as_ref().filter(|_| reached.is_none()) {
            self.spending.lock().account.requests +=
                u64::from(!std::mem::replace(&mut share.lock().has_prepaid, true));
        }
        let Some(limit) = self.cost_limit().filter(|_| reached.is_none()) else {
            return Ok(reached);
        };
        let Some(capabilities) = interrupts.unless_cancelled(model.capabilities()).await else {
            return Ok(None);
        };
        let name = &model.endpoint().model;
        match capabilities.price {
            Some(Price::FREE) if limit == CostLimit::Flag => {
                let notice = format!("`{name}` counts as free, so --max-cost cannot stop it.");
                self.events.notice_once(&notice).await;
            }
            price => {
                let mut spending = self.spending.lock();
                if price.is_none() || spending.last_was_unpriced {
                    spending.has_refused_unpriced = true;
                    bail!(limit.cannot_count(Spender::Model(name, price)));
                }
            }
        }
        Ok(None)
    }

    /// Like [`Self::check_model`], for an external agent. What one costs is never known.
    pub async fn check_agent(&self, agent: &ExternalAgent) -> Result<Option<String>> {
        if let Some(limit) = self.cost_limit() {
            bail!(limit.cannot_count(Spender::Agent(&agent.name)));
        }
        self.reached_limit().await
    }

    /// Call this before a request outside any turn, such as for a commit message. Only caps apply to
    /// one. It fails if a cap is reached, or could not count the request.
    pub async fn check_caps(&self, spender: Spender<'_>) -> Result<()> {
        let caps = self.caps.clone();
        if let Some(reached) = self.store.call(move |store| store.reached_cap(&caps)).await? {
            bail!(reached);
        }
        match CostLimit::cap_in(&self.caps) {
            Some(cap) if !matches!(spender, Spender::Model(_, Some(_))) => {
                bail!(cap.cannot_count(spender))
            }
            _ => Ok(()),
        }
    }

    /// Counts what a tool call has used at `model`'s provider, as a web search does.
    pub async fn charge_for_call(
        &self,
        model: &Model,
        Charge { usage, cost }: Charge,
    ) -> Result<()> {
        self.charge(model.endpoint().clone(), usage, Usage::default(), cost).await
    }

    /// Counts one request that an external agent has reported.
    pub async fn charge_for_agent(&self, agent: &ExternalAgent, usage: Usage) -> Result<()> {
        self.charge(agent.as_endpoint(), Some(usage), usage, None).await
    }

    /// Counts one request. If the server reported no `usage`, budgets and caps take the `estimate`.
    pub async fn charge(
        &self,
        endpoint: Endpoint,
        usage: Option<Usage>,
        estimate: Usage,
        cost: Option<f64>,
    ) -> Result<()> {
        let counted = usage.unwrap_or(estimate);
        let mut is_counted = self.is_aside;
        if let Some(mut share) = self.share.as_ref().map(|share| share.lock()) {
            share.cost = share.cost.zip(cost).map(|(so_far, cost)| so_far + cost);
            is_counted |= std::mem::take(&mut share.has_prepaid);
        }
        let to_store = {
            let spending = &mut *self.spending.lock();
            spending.has_made_request = true;
            spending.known_cost += cost.unwrap_or_default();
            spending.has_unpriced |= cost.is_none();
            spending.last_was_unpriced = cost.is_none();
            let account = &mut spending.account;
            account.requests += u64::from(!is_counted);
            account.tokens = account.tokens.saturating_add(counted.total());
            account.cost += cost.unwrap_or_default();
            spending.to_store()
        };
        let save = move |store: &Store| {
            store.record_usage(&endpoint, counted, cost)?;
            to_store.map_or(Ok(()), |(id, account)| store.save_budget(&id, &account))
        };
        self.store.call(save).await?;
        if let Some(usage) = usage {
            for events in [&self.events].into_iter().chain(&self.subagents) {
                events.emit(Event::Usage { usage, cost }).await;
            }
        }
        Ok(())
    }
}
