//! What is known about models: from `assets/models.toml`, or from a server in the same terms.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::config::ProviderKind;
use crate::protocol::{Effort, Usage};

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/models.toml")).expect("a test parses the catalogue")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Catalogue {
    /// By provider type, then by role.
    roles: BTreeMap<String, BTreeMap<String, String>>,
    /// By provider type: US dollars for a thousand searches.
    search: BTreeMap<String, f64>,
    models: BTreeMap<String, ModelMetadata>,
}

/// `None` stands for unknown.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelMetadata {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub tools: Option<bool>,
    pub vision: Option<bool>,
    pub thinking: Option<Thinking>,
    pub efforts: Option<Vec<Level>>,
    pub price: Option<Price>,
    /// US dollars for a thousand requests that search, where that does not go by their searches.
    pub search_per_request: Option<f64>,
    /// Whether the server will know more once it has loaded the model.
    #[serde(skip)]
    pub is_provisional: bool,
}

/// How a model is told how much to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thinking {
    Never,
    /// By a number of tokens.
    Budget,
    /// By a [`Level`].
    Levels,
}

/// An effort as providers name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Level {
    /// In tokens, for a model that thinks by [`Thinking::Budget`].
    pub fn budget(self) -> u64 {
        match self {
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High | Self::Xhigh | Self::Max => 24_576,
        }
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For input read from the cache, if that differs.
    pub cached: Option<f64>,
    /// For input written to the cache, if that differs.
    pub cache_write: Option<f64>,
    pub surcharge: Option<Surcharge>,
}

/// What a prompt of over `above` tokens multiplies the prices by.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

impl Price {
    pub const FREE: Self =
        Self { input: 0.0, output: 0.0, cached: None, cache_write: None, surcharge: None };

    /// The cost of a request that wrote `written` of its input tokens to the cache.
    pub fn of(&self, usage: Usage, written: u64) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached + written);
        let input = fresh as f64 * self.input
            + usage.cached as f64 * self.cached.unwrap_or(self.input)
            + written as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output as f64 * self.output;
        let surcharge = self.surcharge.filter(|surcharge| usage.input > surcharge.above);
        surcharge.map_or(input + output, |by| input * by.input + output * by.output) / 1e6
    }
}

impl ModelMetadata {
    /// These facts, with the gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            window: self.window.filter(|&window| window > 0).or(other.window),
            max_output: self.max_output.filter(|&limit| limit > 0).or(other.max_output),
            tools: self.tools.or(other.tools),
            vision: self.vision.or(other.vision),
            thinking: self.thinking.or(other.thinking),
            efforts: self.efforts.or(other.efforts),
            price: self.price.or(other.price),
            search_per_request: self.search_per_request.or(other.search_per_request),
            is_provisional: self.is_provisional || other.is_provisional,
        }
    }

    /// The model's level for `effort`: that one, else the next lower, else its lowest.
    pub fn level(&self, effort: Effort) -> Option<Level> {
        let wanted = match effort {
            _ if self.thinking == Some(Thinking::Never) => return None,
            Effort::Auto => return None,
            Effort::Low => Level::Low,
            Effort::Medium => Level::Medium,
            Effort::High => Level::High,
            Effort::Max => Level::Max,
        };
        let levels = self.efforts.as_deref().unwrap_or(&[Level::Low, Level::Medium, Level::High]);
        levels.iter().filter(|&&level| level <= wanted).max().or(levels.iter().min()).copied()
    }
}

/// The catalogue's entry for `model`, which may end in the date of a snapshot.
pub fn facts(model: &str) -> ModelMetadata {
    let undated = ["-20250101", "-2025-01-01"].into_iter().filter_map(|shape| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(a, b): (char, char)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        date.chars().zip(shape.chars()).all(fits).then_some(name)
    });
    let entry = [model].into_iter().chain(undated).find_map(|name| CATALOGUE.models.get(name));
    entry.cloned().unwrap_or_default()
}

/// What `searches` in one request cost beside its tokens, if that is known.
pub fn search_fee(kind: ProviderKind, model: &str, searches: u64) -> Option<f64> {
    let for_thousand = match facts(model).search_per_request {
        Some(fee) => fee * searches.min(1) as f64,
        None => CATALOGUE.search.get(vendor(kind))? * searches as f64,
    };
    Some(for_thousand / 1e3)
}

/// The model that fills `role` at a type's vendor: a `Role`'s name, or `image`.
pub fn default_model(kind: ProviderKind, role: &str) -> Option<&'static str> {
    CATALOGUE.roles.get(vendor(kind))?.get(role).map(String::as_str)
}

fn vendor(kind: ProviderKind) -> &'static str {
    if kind == ProviderKind::OpenaiResponses { ProviderKind::Openai } else { kind }.name()
}
