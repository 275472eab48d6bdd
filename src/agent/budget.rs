//! Limits on what a run may spend.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::Agent;
use super::external::ExternalAgent;
use crate::config::Endpoint;
use crate::history::conversation::{CostLimit, Spender};
use crate::model::{Charge, Price, dollars};
use crate::protocol::{Event, Usage};
use crate::util::text;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub requests: Option<u64>,
    pub tokens: Option<u64>,
    /// Counted only while a turn runs.
    pub time: Option<Duration>,
    /// In US dollars.
    pub cost: Option<f64>,
}

#[derive(Debug)]
pub struct Spending {
    account: Account,
    /// What this run was given. It goes before a conversation's own budget.
    given: Budget,
    running_since: Option<Instant>,
    /// Since the start. `None` once a request's price is unknown.
    total_cost: Option<f64>,
    has_begun: bool,
}

/// A budget and what was spent since it last ran out. It is stored with the conversation.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Account {
    budget: Budget,
    requests: u64,
    tokens: u64,
    time: Duration,
    cost: f64,
    /// Whether the cost of the last request is missing from `cost`.
    #[serde(skip)]
    is_blind: bool,
}

impl Spending {
    pub fn new(budget: Budget) -> Self {
        let account = Account { budget, ..Account::default() };
        Self {
            account,
            given: budget,
            running_since: None,
            total_cost: Some(0.0),
            has_begun: false,
        }
    }

    pub fn start_clock(&mut self) {
        self.running_since = Some(Instant::now());
    }

    pub fn stop_clock(&mut self) {
        self.account.time += self.running_since.take().map_or(Duration::ZERO, |at| at.elapsed());
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn total_cost(&self) -> Option<f64> {
        self.total_cost
    }

    /// Says which limit is reached, if one is.
    fn reached_limit(&self) -> Option<String> {
        let spent = &self.account;
        let Budget { requests, tokens, time, cost } = spent.budget;
        let elapsed = spent.time + self.running_since.map_or(Duration::ZERO, |at| at.elapsed());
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

    /// Like [`Self::reached_limit`], but the user's next message then has a fresh budget.
    fn take_exhaustion(&mut self) -> Option<String> {
        self.stop_clock();
        self.start_clock();
        let limit = self.reached_limit()?;
        self.account = Account { budget: self.account.budget, ..Account::default() };
        Some(format!("The budget of {limit} is spent. The conversation can go on from here."))
    }
}

impl Agent {
    /// Whether a budget or a cap forbids another request.
    pub(super) fn is_spent(&self) -> Result<bool> {
        let cap = self.history.store.reached_cap(&self.desk.providers.settings.usage)?;
        Ok(cap.or_else(|| self.spending.reached_limit()).is_some())
    }

    /// Before each request: says why none may be made, if that is so.
    pub(super) async fn exhaustion(&mut self) -> Result<Option<String>> {
        let caps = &self.desk.providers.settings.usage;
        let reason =
            self.history.store.reached_cap(caps)?.or_else(|| self.spending.take_exhaustion());
        let limit = self.cost_limit();
        let Some(limit) = limit.filter(|_| reason.is_none()) else { return Ok(reason) };
        let asked = self.link.cancellation().run_until_cancelled_owned(self.model.capabilities());
        let Some(price) = asked.await.map(|capabilities| capabilities.price) else {
            return Ok(None);
        };
        let model = &self.model.endpoint().model;
        let is_blind = std::mem::take(&mut self.spending.account.is_blind);
        match price {
            None => bail!(limit.cannot_count(Spender::Model(model, None))),
            Some(Price::FREE) if limit == CostLimit::Flag => {
                let notice = format!("`{model}` counts as free, so --max-cost cannot stop it.");
                self.link.notice_once(&notice).await;
            }
            Some(_) if is_blind => bail!(limit.cannot_count(Spender::Model(model, price))),
            Some(_) => {}
        }
        Ok(None)
    }

    /// Like [`Self::exhaustion`], before a turn of another agent.
    pub(super) fn spent_on(&mut self, member: &ExternalAgent) -> Result<Option<String>> {
        self.check_priced(member)?;
        let cap = self.history.store.reached_cap(&self.desk.providers.settings.usage)?;
        Ok(cap.or_else(|| self.spending.take_exhaustion()))
    }

    pub(super) fn check_priced(&self, member: &ExternalAgent) -> Result<()> {
        self.cost_limit()
            .map_or(Ok(()), |limit| bail!(limit.cannot_count(Spender::Agent(&member.name))))
    }

    /// Before a request that is no part of a turn, such as that for a commit's message.
    pub(super) async fn check_caps(&self) -> Result<()> {
        let (with, price) = (self.desk.with(), self.model.capabilities());
        let spender = match &with {
            Some(member) => Spender::Agent(&member.name),
            None => Spender::Model(&self.model.endpoint().model, price.await.price),
        };
        self.history.store.check_caps(&self.desk.providers.settings.usage, spender)
    }

    fn cost_limit(&self) -> Option<CostLimit> {
        let flag = self.spending.account.budget.cost.map(|_| CostLimit::Flag);
        flag.or(CostLimit::cap_in(&self.desk.providers.settings.usage))
    }

    /// Counts what a call has cost at the model's provider, if anything.
    pub(super) async fn charge_for_call(&mut self, charge: Option<Charge>) -> Result<()> {
        let Some(Charge { usage, cost }) = charge else { return Ok(()) };
        self.charge(usage, Usage::default(), cost).await
    }

    /// Counts one request of another agent.
    pub(super) async fn charge_for(&mut self, member: &ExternalAgent, usage: Usage) -> Result<()> {
        let at = member.as_endpoint();
        self.charge_at(at, Some(usage), usage, None).await
    }

    /// Counts one request. Where the server reported nothing, budgets and caps take the `estimate`.
    pub(super) async fn charge(
        &mut self,
        usage: Option<Usage>,
        estimate: Usage,
        cost: Option<f64>,
    ) -> Result<()> {
        self.charge_at(self.model.endpoint().clone(), usage, estimate, cost).await
    }

    async fn charge_at(
        &mut self,
        at: Endpoint,
        usage: Option<Usage>,
        estimate: Usage,
        cost: Option<f64>,
    ) -> Result<()> {
        let (counted, spending) = (usage.unwrap_or(estimate), &mut self.spending);
        spending.has_begun = true;
        spending.total_cost = spending.total_cost.zip(cost).map(|(total, cost)| total + cost);
        let account = &mut spending.account;
        account.requests += 1;
        account.tokens =
            account.tokens.saturating_add(counted.input).saturating_add(counted.output);
        account.cost += cost.unwrap_or_default();
        account.is_blind = cost.is_none();
        self.history.store.record_usage(&at, counted, cost)?;
        self.save_budget()?;
        if let Some(usage) = usage {
            self.link.emit(Event::Usage { usage, cost }).await;
        }
        Ok(())
    }

    pub(super) fn save_budget(&self) -> Result<()> {
        if self.spending.account.budget == Budget::default() {
            return Ok(());
        }
        self.history.store.save_budget(self.conversation.id(), &self.spending.account)
    }

    /// A conversation goes on with what is left of its budget, unless this run has a new one.
    pub(super) fn restore_budget(&mut self) -> Result<()> {
        if self.spending.given == Budget::default() {
            self.spending.account =
                self.history.store.budget(self.conversation.id())?.unwrap_or_default();
        }
        Ok(())
    }
}
