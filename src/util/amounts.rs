//! Tokens and dollars, written as people say them.

/// A count of tokens as people say it: "812", "3.4k", "128k", "1.2M".
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..100_000 => format!("{:.1}k", count as f64 / 1e3).replace(".0", ""),
        100_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6).replace(".0", ""),
    }
}

/// A cost as people say it. Neither an unknown nor a small one reads as zero.
pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".to_owned(),
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${:.4}", cost.max(0.0001)),
        Some(cost) => format!("${cost:.2}"),
    }
}
