//! Predicting from a command's text that it cannot work in the sandbox.
//!
//! Such a command is better not started there. Git and `curl -s` can fail silently, and the rest of
//! the line would still run: `git stash; pytest` would test the wrong code.

use reqwest::Url;

use super::analysis::{Call, CommandAnalysis};
use crate::config::is_loopback;
use crate::process::PROGRAMS;
use crate::project::Project;
use crate::util::text::among;

/// Why `line` cannot work in the sandbox, as a clause such as "it needs the network". `None` if the
/// text shows no reason.
pub fn obstacle(line: &str, project: &Project, has_network: bool) -> Option<&'static str> {
    let analysis = CommandAnalysis::of(line, project.cwd(), None);
    let writes_repository = |call: &Call| {
        let arguments = Vec::from_iter(call.arguments());
        // After `cd $TMPDIR` the folder is recorded with the variable unexpanded, so it does not
        // exist and does not count as the project's.
        let is_here =
            project.is_repository() && project.contains(&call.folder) && call.folder.exists();
        is_here
            && PROGRAMS.write_repository.contains(call.program(), &arguments)
            && !PROGRAMS.read_only.contains(call.program(), &arguments)
    };
    let downloads = |call: &Call| {
        let mut urls = call.operands().filter_map(|word| Url::parse(word).ok());
        among(call.program(), "curl wget")
            && urls.any(|url| url.scheme().starts_with("http") && !is_loopback(&url))
    };
    if analysis.calls.iter().any(writes_repository) {
        Some("it writes to .git")
    } else if !has_network && analysis.calls.iter().any(downloads) {
        Some("it needs the network")
    } else {
        None
    }
}
