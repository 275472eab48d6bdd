//! Creating a branch, pushing it, and opening a pull request for it through GitHub's `gh`.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::launcher::run_captured;
use super::refs::branch_name;
use super::writer::temp_file_with;
use super::{Background, DraftRequest, HeadTarget, Invocation, Writer};

const NO_GH: &str = "pull requests need GitHub's `gh` on the PATH";

/// A pull request that is prepared but not opened.
#[derive(Debug)]
pub struct PullRequest {
    writer: Writer,
    /// The branch that it goes into.
    base: String,
    /// The branch and the commit that the draft describes.
    tip: (String, Option<String>),
    /// The request for its title and body.
    pub draft_request: DraftRequest,
    /// What accepting the draft does, as a question without its mark.
    pub question: String,
}

impl PullRequest {
    /// The commands that push the branch and open the request. The first line of `text` is the title.
    pub fn open(&self, text: &str, is_draft: bool) -> Result<[Invocation; 2]> {
        let (title, body) = text.trim().split_once('\n').unwrap_or((text, ""));
        let title = title.trim_start_matches("# ").trim();
        ensure!(!title.is_empty(), "the text is empty, so nothing was pushed");
        ensure!(
            self.writer.tip().is_ok_and(|tip| tip == self.tip),
            "the branch or its commit changed while the draft was open, so nothing was pushed"
        );
        let mut command = self.writer.gh()?;
        command.args([
            "pr",
            "create",
            &format!("--base={}", self.base),
            &format!("--title={title}"),
        ]);
        command.arg("--body-file=-").args(is_draft.then_some("--draft"));
        let input = Some(temp_file_with(body.trim().as_bytes())?);
        Ok([self.writer.push()?, Invocation { name: "gh pr create", command, input }])
    }
}

impl Writer {
    /// The request for a branch's name, after `purpose`, or else after the uncommitted changes and
    /// the `background`.
    pub fn draft_request_for_branch(
        &self,
        purpose: Option<String>,
        background: &Background,
    ) -> Result<DraftRequest> {
        let advice = "say what the branch is for, with --for";
        let material = match purpose {
            Some(purpose) => purpose,
            // Nothing is committed, so a file with a secret is only redacted.
            None => {
                match self.prepare_commit(self.changes_without(|_| false)?.0).context(advice)? {
                    Some(commit) => commit.diff,
                    None if background.conversation.is_empty() => {
                        bail!("nothing has changed: {advice}")
                    }
                    None => "What the conversation is about.".to_owned(),
                }
            }
        };
        let instructions = include_str!("../../assets/prompts/branch.md");
        let request = DraftRequest::new(instructions, material, name_in, self.jobs.redactor());
        Ok(self.with_background(request, "The work", background, ""))
    }

    /// The command that creates the branch `name` at HEAD, and checks it out.
    pub fn switch_to_new(&self, name: &str) -> Result<Invocation> {
        let is_valid = git2::Branch::name_is_valid(name).unwrap_or(false);
        ensure!(is_valid, "`{name}` is not a valid name for a branch");
        Ok(self.invoke("git switch", &["switch", "--create", name]))
    }

    /// The short name of the branch that is checked out.
    pub fn branch(&self) -> Result<String> {
        match self.repository.head()? {
            HeadTarget::Branch(name) => Ok(branch_name(&name)),
            HeadTarget::Detached(_) => bail!("no branch is checked out"),
        }
    }

    fn tip(&self) -> Result<(String, Option<String>)> {
        Ok((self.branch()?, self.head()))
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

    /// The command that pushes the current branch to [`Self::remote`], and makes that its upstream.
    pub fn push(&self) -> Result<Invocation> {
        Ok(self.invoke("git push", &["push", "--set-upstream", "--", &self.remote()?, "HEAD"]))
    }

    /// Prepares a pull request for the current branch. Without `base`, it goes into the remote's
    /// default branch, or else into `main` or `master`.
    pub fn prepare_pull_request(
        &self,
        base: Option<String>,
        background: &Background,
    ) -> Result<PullRequest> {
        run_captured(self.gh()?.arg("--version")).context(NO_GH)?;
        let (tip, refs, remote) = (self.tip()?, self.repository.refs()?, self.remote()?);
        let (branch, remote_refs) = (&tip.0, format!("refs/remotes/{remote}"));
        let find_ref = |branch: &str| {
            let names = [format!("{remote_refs}/{branch}"), format!("refs/heads/{branch}")];
            names.into_iter().find(|name| refs.resolve(name).is_some())
        };
        let remote_default = || {
            let target = refs.symbolic_target(&format!("{remote_refs}/HEAD"))?;
            Some(target.strip_prefix(&remote_refs).ok()?.to_str()?.to_owned())
        };
        let usual =
            || ["main", "master"].map(String::from).into_iter().find(|it| find_ref(it).is_some());
        let base = base
            .or_else(remote_default)
            .or_else(usual)
            .context("say which branch it goes into, with --base")?;
        ensure!(
            base != *branch,
            "you are on {base}. Make a branch first, with /branch or `belay branch`"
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
        let request =
            DraftRequest::new(instructions, material, std::convert::identity, self.jobs.redactor());
        let draft_request = self.with_background(request, "The commits", background, "");
        let question = format!("Push {branch} to {remote}, and open this against {base}");
        Ok(PullRequest { writer: self.clone(), base, tip, draft_request, question })
    }

    fn gh(&self) -> Result<Command> {
        self.launcher.companion("gh").context(NO_GH)
    }
}

/// The name in a reply, around which a model may say more. If no line is a name, one is made of the
/// first words.
fn name_in(reply: String) -> String {
    if !reply.contains(char::is_whitespace) {
        return reply.trim_matches('`').to_owned();
    }
    let lines = reply.lines().map(|line| line.trim().trim_matches('`'));
    let quoted = reply.split('`').skip(1).step_by(2).filter(|it| it.contains('/'));
    let is_name = |name: &&str| git2::Branch::name_is_valid(name).unwrap_or(false);
    lines.chain(quoted).find(is_name).map(str::to_owned).unwrap_or_else(|| {
        let first = reply.lines().find(|line| line.contains(char::is_alphanumeric));
        let words = first.unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        Vec::from_iter(words.filter(|word| !word.is_empty()).take(6)).join("-").to_lowercase()
    })
}
