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

// The limits for one period. An unset field sets no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cap {
    /// In and out.
    pub tokens: Option<u64>,
    pub cost: Option<Dollars>,
}

/// An amount of US dollars. A negative one, or `nan`, would keep a cap from ever being reached.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl Dollars {
    const ADVICE: &str = "write an amount of dollars, like 2.50";

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_amount = amount.is_finite() && amount.is_sign_positive();
        is_amount.then_some(Self(amount)).ok_or(Self::ADVICE)
    }
}

impl std::str::FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse::<f64>().map_err(|_| Self::ADVICE)?.try_into()
    }
}

/// A rolling period that ends at the present, with its cap.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Period {
    /// The period's key in `[usage]`.
    pub name: &'static str,
    /// The period's name in messages, which completes "the last …".
    #[serde(skip)]
    pub label: &'static str,
    pub seconds: i64,
    pub cap: Cap,
}

impl UsageSettings {
    /// Returns the three periods, shortest first, whether or not they have a cap.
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
