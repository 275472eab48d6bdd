//! The tokens and cost of each request to a model, and the user's caps on them.
//!
//! Usage is recorded apart from conversations, so deleting a conversation does not lower it.

use anyhow::Result;
use rusqlite::params;
use serde::Serialize;

use super::{Store, now};
use crate::config::Endpoint;
use crate::config::limits::{Cap, Dollars, Period, UsageSettings};
use crate::model::Price;
use crate::protocol::{Failure, FailureKind, Usage};
use crate::util::{dollars, text, tokens};

/// One model's part of a [`Tally`].
#[derive(Debug, Serialize)]
pub struct ModelUse {
    pub provider: String,
    pub model: String,
    pub requests: u64,
    #[serde(flatten)]
    pub usage: Usage,
    /// The cost in dollars of the requests whose price is known, or `None` if no price is known.
    pub cost: Option<f64>,
    pub unpriced_requests: u64,
}

/// The usage of each model in a period that ends at the present.
#[derive(Debug, Serialize)]
pub struct Tally {
    #[serde(flatten)]
    pub period: Period,
    pub models: Vec<ModelUse>,
}

/// A limit on cost. While one is set, a request whose cost cannot be counted is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CostLimit {
    /// The flag `--max-cost`.
    Flag,
    /// The config's cap for the period with this name.
    Cap(&'static str),
}

/// The model or agent that is about to make a request.
#[derive(Debug, Clone, Copy)]
pub enum Spender<'a> {
    /// A model's name, and its price if that is known.
    Model(&'a str, Option<Price>),
    /// An external agent's name. Its cost is never known beforehand.
    Agent(&'a str),
}

impl CostLimit {
    /// Returns the first cap on cost in `settings`, if there is one.
    pub fn cap_in(settings: &UsageSettings) -> Option<Self> {
        let capped = settings.periods().into_iter().find(|period| period.cap.cost.is_some());
        capped.map(|period| Self::Cap(period.name))
    }

    /// Returns the error for a request whose cost this limit could not count.
    pub fn cannot_count(self, spender: Spender) -> Failure {
        let (limit, instead) = match self {
            Self::Flag => ("--max-cost".to_owned(), "--max-tokens"),
            Self::Cap(period) => (format!("The cap `usage.{period}.cost`"), "a cap on `tokens`"),
        };
        let cause = match spender {
            Spender::Agent(name) => format!("what {name} costs is unknown. Use"),
            Spender::Model(_, Some(_)) => "the server reports no usage. Use".to_owned(),
            Spender::Model(name, None) => format!(
                "the price of `{name}` is unknown. Set it under `prices` in the profile, or use"
            ),
        };
        Failure::permanent(FailureKind::Config, format!("{limit} cannot work: {cause} {instead}."))
    }
}

impl Store {
    pub fn record_usage(&self, at: &Endpoint, usage: Usage, cost: Option<f64>) -> Result<()> {
        // Counts are clamped to `u32`, which no real request exceeds, so that sums cannot overflow.
        let [input, output, cached] =
            [usage.input, usage.output, usage.cached].map(|n| u32::try_from(n).unwrap_or(u32::MAX));
        let values = params![now(), at.profile, at.model, input, output, cached, cost];
        self.db()
            .prepare_cached("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
        Ok(())
    }

    pub fn tallies(&self, settings: &UsageSettings) -> Result<Vec<Tally>> {
        settings.periods().into_iter().map(|period| self.tally(period)).collect()
    }

    /// Returns a message for the user if a cap is reached.
    pub fn reached_cap(&self, settings: &UsageSettings) -> Result<Option<String>> {
        for period in settings.periods().into_iter().filter(|period| period.cap != Cap::default()) {
            let (tally, Period { name, label, cap, .. }) = (self.tally(period)?, period);
            let by_tokens = cap.tokens.filter(|&most| tally.tokens() >= most);
            let by_cost = cap.cost.map(Dollars::get).filter(|&most| tally.known_cost() >= most);
            let by_tokens = by_tokens.map(|most| format!("{} tokens", tokens(most)));
            if let Some(most) = by_tokens.or(by_cost.map(|most| dollars(Some(most)))) {
                return Ok(Some(format!(
                    "Your cap of {most} in the last {label} is reached. Wait, or raise \
                     `usage.{name}` in the config."
                )));
            }
        }
        Ok(None)
    }

    fn tally(&self, period: Period) -> Result<Tally> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT provider, model, count(*), sum(input), sum(output), sum(cached), sum(cost),
                count(*) - count(cost)
             FROM usage WHERE time > ? GROUP BY provider, model ORDER BY sum(input) DESC",
        )?;
        let models = query.query_map([now() - period.seconds], |row| {
            let count = |column| row.get(column).map(i64::cast_unsigned);
            Ok(ModelUse {
                provider: row.get(0)?,
                model: row.get(1)?,
                requests: count(2)?,
                usage: Usage { input: count(3)?, output: count(4)?, cached: count(5)? },
                cost: row.get(6)?,
                unpriced_requests: count(7)?,
            })
        })?;
        Ok(Tally { period, models: models.collect::<Result<_, _>>()? })
    }
}

impl Tally {
    fn tokens(&self) -> u64 {
        self.models.iter().map(|model| model.usage.input + model.usage.output).sum()
    }

    fn known_cost(&self) -> f64 {
        self.models.iter().filter_map(|model| model.cost).fold(0.0, |sum, cost| sum + cost)
    }
}

/// A tally is shown as lines that read well both as plain text and as Markdown.
impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Period { label, cap, .. } = self.period;
        let of = |cap: Option<String>| cap.map(|cap| format!(" of {cap}")).unwrap_or_default();
        let unpriced = self.models.iter().map(|model| model.unpriced_requests).sum();
        let is_priced = self.models.is_empty() || self.models.iter().any(|m| m.cost.is_some());
        write!(
            f,
            "Last {label}: {}{} tokens, {}{}",
            tokens(self.tokens()),
            of(cap.tokens.map(tokens)),
            describe_cost(is_priced.then(|| self.known_cost()), unpriced),
            of(cap.cost.map(|most| dollars(Some(most.get())))),
        )?;
        for ModelUse { provider, model, requests, usage, cost, unpriced_requests } in &self.models {
            let [input, cached, output] = [usage.input, usage.cached, usage.output].map(tokens);
            let requests = text::count(*requests as usize, "request");
            let cost = describe_cost(*cost, *unpriced_requests);
            write!(
                f,
                "\n- {model} ({provider}): {requests}, {input} in ({cached} cached), {output} out, {cost}"
            )?;
        }
        Ok(())
    }
}

fn describe_cost(known: Option<f64>, unpriced_requests: u64) -> String {
    match (known, unpriced_requests) {
        (None, _) => "cost unknown".to_owned(),
        (_, 0) => dollars(known),
        _ => format!("at least {}", dollars(known)),
    }
}
