//! Forgiving access to JSON that another program wrote.
//!
//! Servers and agents leave fields out, and send null or the wrong type. Indexing a [`Value`]
//! already gives null for a missing field, and [`Lenient`] reads that as an empty value. So
//! `event["delta"]["text"].text()` is `""` whichever part of the path is absent.

use serde_json::Value;

/// Accessors that read a missing, null or mistyped value as an empty one.
pub trait Lenient {
    /// Returns the string, or `""` for any other value.
    fn text(&self) -> &str;

    /// Returns an owned copy of [`Self::text`].
    fn string(&self) -> String {
        self.text().to_owned()
    }

    /// Returns the array's elements, or none for any other value.
    fn items(&self) -> &[Value];

    /// Returns the non-negative integer, or 0 for any other value.
    ///
    /// The result is capped at `u32::MAX`, so that a sum of counts cannot overflow.
    fn count(&self) -> u64;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default().min(u32::MAX.into())
    }
}

/// Escapes DEL and the C1 controls. JSON leaves them as they are, but terminals obey them.
pub fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}
