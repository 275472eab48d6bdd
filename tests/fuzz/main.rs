//! libFuzzer's entry. `run` beside this file builds and starts it.

#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = std::env::var("BELAY_FUZZ").unwrap();
    targets::ALL.iter().find(|(known, _)| *known == name).expect("no such target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
