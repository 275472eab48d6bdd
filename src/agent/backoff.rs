//! Whether a failed request is tried again, and after how long.

use std::time::Duration;

use crate::protocol::{Failure, FailureKind};

const ATTEMPTS: u32 = 5;
/// Requests that time out are tried less often, since each has already cost minutes.
const ATTEMPTS_AFTER_TIMEOUT: u32 = 3;
/// A busy server is tried for about five minutes.
const ATTEMPTS_WHILE_BUSY: u32 = 12;
/// The wait before the first retry. It doubles with each further one, up to [`LONGEST_BACKOFF`].
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// If a server asks for a longer wait than this, the turn fails, so that the user can decide.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// How long to wait after `attempt`, which counts from 1, has ended in `failure`. `None` if there
/// is to be no retry.
pub fn wait_after(failure: &Failure, attempt: u32) -> Option<Duration> {
    let attempts = match failure.kind {
        FailureKind::Timeout => ATTEMPTS_AFTER_TIMEOUT,
        _ if failure.is_busy => ATTEMPTS_WHILE_BUSY,
        _ => ATTEMPTS,
    };
    let backoff = (FIRST_BACKOFF * (1 << (attempt - 1))).min(LONGEST_BACKOFF);
    let wait = failure.retry_after.unwrap_or(backoff.mul_f64(1.0 + fastrand::f64() / 4.0));
    (failure.transient && attempt < attempts && wait <= LONGEST_WAIT).then_some(wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_server_gets_minutes_and_a_broken_one_seconds() {
        let patience = |is_busy| {
            let failure = Failure { is_busy, ..Failure::transient(FailureKind::Server, "") };
            (1..).map_while(|attempt| wait_after(&failure, attempt)).sum::<Duration>().as_secs()
        };
        assert!((300..400).contains(&patience(true)));
        assert!((7..10).contains(&patience(false)));
    }
}
