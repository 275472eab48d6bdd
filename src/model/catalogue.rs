//! What is known about models: their limits, abilities and prices.
//!
//! The catalogue is `assets/models.toml`, which is compiled in. What a server reports is read into
//! the same [`ModelMetadata`], so that the sources can be merged with [`ModelMetadata::or`].

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::config::limits::Dollars;
use crate::config::{OwnPrice, ProviderKind};
use crate::protocol::{Effort, Usage};

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/models.toml")).expect("a test parses the catalogue")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Catalogue {
    /// The default models, by provider type and then by role.
    roles: BTreeMap<String, BTreeMap<String, String>>,
    /// The fee in US dollars for a thousand web searches, by provider type.
    search: BTreeMap<String, f64>,
    /// What holds for all models whose names begin with a key, listed or not.
    families: BTreeMap<String, ModelMetadata>,
    models: BTreeMap<String, ModelMetadata>,
}

/// What one source knows about a model. In a field, `None` means unknown.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelMetadata {
    /// The most input tokens that the model takes.
    pub window: Option<u64>,
    /// The most tokens that the model writes in one reply.
    pub max_output: Option<u64>,
    /// Whether the model has tool calling.
    pub tools: Option<bool>,
    /// Whether the model takes images.
    pub vision: Option<bool>,
    pub thinking: Option<Thinking>,
    /// The levels that the model accepts. If unknown, low, medium and high are assumed.
    pub efforts: Option<Vec<Level>>,
    /// Whether the model is trained to edit files with `apply_patch`.
    #[serde(default)]
    pub prefers_patch: bool,
    pub price: Option<Price>,
    /// The fee in US dollars for a thousand requests that search, for a model that is billed by the
    /// request and not by the search.
    pub search_per_request: Option<f64>,
    /// Whether the server will know more once it has loaded the model.
    #[serde(skip)]
    pub is_provisional: bool,
}

/// How a model is told how much to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thinking {
    /// The model takes no setting for reasoning.
    Never,
    /// The model is given a number of tokens.
    Budget,
    /// The model is given a [`Level`].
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
    /// Returns the level as a number of tokens, for a model with [`Thinking::Budget`].
    pub fn budget(self) -> u64 {
        match self {
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High | Self::Xhigh | Self::Max => 24_576,
        }
    }
}

/// A model's prices, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The price of input read from the cache, if it differs from `input`.
    pub cached: Option<f64>,
    /// The price of input written to the cache, if it differs from `input`.
    pub cache_write: Option<f64>,
    pub surcharge: Option<Surcharge>,
}

/// The factors by which the input and output prices rise for a prompt of over `above` tokens.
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

    /// Returns the cost in US dollars of a request that wrote `written` of its input tokens to the
    /// cache.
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

impl From<&OwnPrice> for Price {
    fn from(own: &OwnPrice) -> Self {
        Self {
            input: own.input.get(),
            output: own.output.get(),
            cached: own.cached.map(Dollars::get),
            cache_write: own.cache_write.map(Dollars::get),
            surcharge: None,
        }
    }
}

impl ModelMetadata {
    /// Fills the gaps in this metadata from `other`. A limit of zero counts as a gap.
    pub fn or(self, other: Self) -> Self {
        Self {
            window: self.window.filter(|&window| window > 0).or(other.window),
            max_output: self.max_output.filter(|&limit| limit > 0).or(other.max_output),
            tools: self.tools.or(other.tools),
            vision: self.vision.or(other.vision),
            thinking: self.thinking.or(other.thinking),
            efforts: self.efforts.or(other.efforts),
            prefers_patch: self.prefers_patch || other.prefers_patch,
            price: self.price.or(other.price),
            search_per_request: self.search_per_request.or(other.search_per_request),
            is_provisional: self.is_provisional || other.is_provisional,
        }
    }

    /// Returns the level to send for `effort`, or `None` to leave the choice to the model.
    ///
    /// If the model lacks that level, the next lower one is used, or else its lowest. For example,
    /// `Max` becomes `High` for a model with the usual three levels.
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

/// Looks `model` up in the catalogue, by its vendor's id or by a cloud's or a gateway's. For an
/// unknown model, every field is `None`.
///
/// These are all `claude-haiku-4-5`. Only the first has a price, as the others name a reseller:
///
/// ```text
/// claude-haiku-4-5-20251001
/// claude-haiku-4-5@20251001
/// us.anthropic.claude-haiku-4-5-20251001-v1:0
/// anthropic/claude-haiku-4.5
/// ```
pub fn lookup(model: &str) -> ModelMetadata {
    let name = vendor_id(model);
    let undated = ["-20250101", "-2025-01-01"].into_iter().filter_map(|shape| {
        let (name, date) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let fits = |(a, b): (char, char)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        date.chars().zip(shape.chars()).all(fits).then_some(name)
    });
    let dashed = name.replace('.', "-");
    let entry = [name, &dashed].into_iter().chain(undated).find_map(|it| CATALOGUE.models.get(it));
    let mut entry = entry.cloned().unwrap_or_default();
    entry.price.take_if(|_| name != model);
    let family = CATALOGUE.families.iter().find(|(start, _)| name.starts_with(*start));
    entry.or(family.map(|(_, family)| family.clone()).unwrap_or_default())
}

/// Strips what clouds and gateways put around a vendor's id: a path, a region and a vendor before
/// it, and a version after it.
fn vendor_id(model: &str) -> &str {
    let mut id = model.rsplit_once('/').map_or(model, |(_, id)| id);
    // A dot within an id follows a digit.
    while let Some((_, rest)) =
        id.split_once('.').filter(|(prefix, _)| !prefix.contains(|c: char| c.is_ascii_digit()))
    {
        id = rest;
    }
    let id = id.split_once('@').map_or(id, |(id, _)| id);
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == ':');
    id.rsplit_once("-v").filter(|(_, version)| is_version(version)).map_or(id, |(id, _)| id)
}

/// Returns the fee in US dollars for one request's `searches`, on top of its tokens, if known.
pub fn search_fee(kind: ProviderKind, model: &str, searches: u64) -> Option<f64> {
    let for_thousand = match lookup(model).search_per_request {
        Some(fee) => fee * searches.min(1) as f64,
        None => CATALOGUE.search.get(vendor(kind))? * searches as f64,
    };
    Some(for_thousand / 1e3)
}

/// Returns the vendor's default model for `role`, which is a `Role`'s name or `image`.
pub fn default_model(kind: ProviderKind, role: &str) -> Option<&'static str> {
    CATALOGUE.roles.get(vendor(kind))?.get(role).map(String::as_str)
}

/// Returns the catalogue's key for a provider type. OpenAI's two types share one.
fn vendor(kind: ProviderKind) -> &'static str {
    if kind == ProviderKind::OpenaiResponses { ProviderKind::Openai } else { kind }.name()
}
