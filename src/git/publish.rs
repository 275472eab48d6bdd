//! Creating a branch, pushing it, and opening a pull request for it through GitHub's `gh`.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::launcher::run_captured;
use super::refs::branch_name;
use super::writer::temp_file_with;
use super::{DraftRequest, HeadTarget, Writer, run_attended};

const NO_GH: &str = "pull requests need GitHub's `gh` on the PATH";

impl Writer {
    /// The request for a branch's name, after `purpose` or else after the uncommitted changes.
    pub fn draft_request_for_branch(&self, purpose: Option<String>) -> Result<DraftRequest> {
        let material = match purpose {
            Some(purpose) => purpose,
            None => {
                let commit = self.prepare_commit(true);
                let commit = commit.context("say what the branch is for, with --for")?;
                commit.draft_request.material().to_owned()
            }
        };
        Ok(DraftRequest::new(
            include_str!("../../assets/prompts/branch.md"),
            material,
            first_single_word,
            self.jobs.redactor(),
        ))
    }

    /// Creates the branch `name` at HEAD, and checks it out.
    pub fn switch_to_new(&self, name: &str) -> Result<()> {
        let is_valid = git2::Branch::name_is_valid(name).unwrap_or(false);
        ensure!(is_valid, "`{name}` is not a valid name for a branch");
        run_attended(&mut self.git(&["switch", "--create", name]))
    }

    /// The short name of the branch that is checked out.
    pub fn branch(&self) -> Result<String> {
        match self.repository.head()? {
            HeadTarget::Branch(name) => Ok(branch_name(&name)),
            HeadTarget::Detached(_) => bail!("no branch is checked out"),
        }
    }

    /// The remote that this branch is pushed to.
    pub fn remote(&self) -> Result<String> {
        let branch = self.branch()?;
        let settings = [
            format!("branch.{branch}.pushRemote"),
            "remote.pushDefault".to_owned(),
            format!("branch.{branch}.remote"),
        ];
        // Git reads these, since libgit2 would miss the settings that come from the environment.
        let configured = settings
            .iter()
            .find_map(|key| self.read(&["config", "--get", key]).ok().filter(|name| name != "."));
        let remotes = self.repository.refs()?.remotes()?;
        let usual = remotes.iter().find(|&name| name == "origin").or(remotes.first());
        configured.or(usual.cloned()).context("the repository has no remote")
    }

    /// Pushes the current branch to [`Self::remote`], and makes that its upstream.
    pub fn push(&self) -> Result<()> {
        let mut git = self.git(&["push", "--set-upstream", "--", &self.remote()?, "HEAD"]);
        run_attended(&mut git)
    }

    /// The branch that a pull request would go into, and the request for its title and body.
    /// Without `base`, that branch is the remote's default, or else `main` or `master`.
    pub fn draft_request_for_pull_request(
        &self,
        base: Option<String>,
    ) -> Result<(String, DraftRequest)> {
        run_captured(self.gh()?.arg("--version")).context(NO_GH)?;
        let (refs, remote) = (self.repository.refs()?, format!("refs/remotes/{}", self.remote()?));
        let find_ref = |branch: &str| {
            let names = [format!("{remote}/{branch}"), format!("refs/heads/{branch}")];
            names.into_iter().find(|name| refs.resolve(name).is_some())
        };
        let remote_default = || {
            let target = refs.symbolic_target(&format!("{remote}/HEAD"))?;
            Some(target.strip_prefix(&remote).ok()?.to_str()?.to_owned())
        };
        let usual =
            || ["main", "master"].map(String::from).into_iter().find(|it| find_ref(it).is_some());
        let base = base
            .or_else(remote_default)
            .or_else(usual)
            .context("say which branch it goes into, with --base")?;
        ensure!(
            base != self.branch()?,
            "you are on {base}. Make a branch first, with `belay branch`"
        );
        let start = find_ref(&base).with_context(|| format!("there is no branch {base}"))?;

        let log = self.read(&[
            "log",
            "--no-show-signature",
            "--reverse",
            "--format=%B",
            &format!("{start}..HEAD"),
        ])?;
        ensure!(!log.is_empty(), "this branch has no commit that {base} lacks");
        let material = format!(
            "{log}\n\n{}",
            self.diff(|arguments| self.git(arguments), &format!("{start}...HEAD"))?
        );
        let instructions = include_str!("../../assets/prompts/pull-request.md");
        Ok((
            base,
            DraftRequest::new(instructions, material, std::convert::identity, self.jobs.redactor()),
        ))
    }

    /// Opens a pull request into `base`. The first line of `text` is the title.
    pub fn open_pull_request(&self, base: &str, text: &str, draft: bool) -> Result<()> {
        let (title, body) = text.split_once('\n').unwrap_or((text, ""));
        let mut gh = self.gh()?;
        gh.args([
            "pr",
            "create",
            &format!("--base={base}"),
            &format!("--title={}", title.trim_start_matches("# ").trim()),
        ]);
        run_attended(
            gh.arg("--body-file=-")
                .args(draft.then_some("--draft"))
                .stdin(temp_file_with(body.trim().as_bytes())?.into_file()),
        )
    }

    fn gh(&self) -> Result<Command> {
        self.launcher.companion("gh").context(NO_GH)
    }
}

/// The first line that is one word, as a model may say more around the name.
fn first_single_word(reply: String) -> String {
    let is_name = |line: &&str| !line.is_empty() && !line.contains([' ', ':']);
    let name = reply.lines().map(|line| line.trim().trim_matches('`')).find(is_name);
    name.unwrap_or(&reply).to_owned()
}
