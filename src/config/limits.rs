//! Settings that bound what a model may cost.

use serde::{Deserialize, Serialize};

/// `[usage]`: caps on what all conversations together may use in a rolling period.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageSettings {
    pub five_hours: Cap,
    pub week: Cap,
    pub month: Cap,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cap {
    /// In and out.
    pub tokens: Option<u64>,
    /// In US dollars.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Period {
    /// Its key in `[usage]`.
    pub name: &'static str,
    /// Completes "the last …".
    #[serde(skip)]
    pub label: &'static str,
    pub seconds: i64,
    pub cap: Cap,
}

impl UsageSettings {
    pub fn periods(&self) -> [Period; 3] {
        let period =
            |name, label, hours: i64, cap| Period { name, label, seconds: hours * 3600, cap };
        [
            period("five_hours", "5 hours", 5, self.five_hours),
            period("week", "week", 7 * 24, self.week),
            period("month", "month", 30 * 24, self.month),
        ]
    }
}
