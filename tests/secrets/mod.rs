//! Secrets stay out of the conversation, the store, the events and the drafts.

mod editing;
mod leaks;
mod redactor;
mod samples;

/// Built at run time, so that no scanner takes this file for a leak.
fn github_token() -> String {
    format!("ghp_{}", "Zq8Kx2mN9pLr".repeat(3))
}

fn private_key(line_break: &str) -> String {
    let line = "TWFkZSB1cCBmb3IgYSB0ZXN0LCBhbmQgbm8ga2V5IG9mIGFueWJvZHkgYXQgYWxs";
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
    [&begin, line, &line.replace('T', "U"), &end].join(line_break)
}
