//! Branches, pushing and pull requests.

use anyhow::{Context, Result, ensure};

use super::{DraftRequest, Repository, attended, file_of, output};

impl Repository {
    /// For naming a branch after `purpose`, or else after the uncommitted changes.
    pub fn branch_brief(&self, purpose: Option<String>) -> Result<DraftRequest> {
        let material = match purpose {
            Some(purpose) => purpose,
            None => {
                self.prepare_commit(true)
                    .context("say what the branch is for, with --for")?
                    .brief
                    .material
            }
        };
        Ok(DraftRequest::new(
            include_str!("../../../assets/prompts/branch.md"),
            material,
            branch_name,
            self.jobs.redactor(),
        ))
    }

    pub fn switch_to_new(&self, name: &str) -> Result<()> {
        let is_valid = !name.starts_with('-')
            && self.read(&["check-ref-format", &format!("refs/heads/{name}")]).is_ok();
        ensure!(is_valid, "`{name}` is not a valid name for a branch");
        attended(&mut self.git(&["switch", "--create", name]))
    }

    pub fn branch(&self) -> Result<String> {
        self.read(&["symbolic-ref", "--short", "HEAD"]).ok().context("no branch is checked out")
    }

    /// The remote that this branch is pushed to.
    pub fn remote(&self) -> Result<String> {
        let branch = self.branch()?;
        let settings = [
            format!("branch.{branch}.pushRemote"),
            "remote.pushDefault".to_owned(),
            format!("branch.{branch}.remote"),
        ];
        let configured = settings
            .iter()
            .find_map(|key| self.read(&["config", "--get", key]).ok().filter(|name| name != "."));
        let remotes = self.read(&["remote"])?;
        let usual = remotes.lines().find(|&name| name == "origin").or(remotes.lines().next());
        configured.or(usual.map(String::from)).context("the repository has no remote")
    }

    pub fn push(&self) -> Result<()> {
        let mut git = self.git(&["push", "--set-upstream", "--", &self.remote()?, "HEAD"]);
        attended(&mut git)
    }

    /// The branch that a pull request would go into, and what it would bring there.
    pub fn pull_request_brief(&self, base: Option<String>) -> Result<(String, DraftRequest)> {
        output(self.command("gh").arg("--version"))
            .context("pull requests need GitHub's `gh` on the PATH")?;
        let remote = self.remote()?;
        let known = |name: &str| {
            let places = [format!("refs/remotes/{remote}/{name}"), format!("refs/heads/{name}")];
            places.into_iter().find(|place| self.read(&["rev-parse", "--verify", place]).is_ok())
        };
        let default = || {
            let head = self
                .read(&["symbolic-ref", "--short", &format!("refs/remotes/{remote}/HEAD")])
                .ok();
            let head = head
                .and_then(|head| Some(head.strip_prefix(&remote)?.strip_prefix('/')?.to_owned()));
            head.or_else(|| {
                ["main", "master"].into_iter().find(|name| known(name).is_some()).map(String::from)
            })
        };
        let base = base.or_else(default).context("say which branch it goes into, with --base")?;
        ensure!(
            base != self.branch()?,
            "you are on {base}. Make a branch first, with `belay branch`"
        );
        let start = known(&base).with_context(|| format!("there is no branch {base}"))?;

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
        let instructions = include_str!("../../../assets/prompts/pull-request.md");
        Ok((
            base,
            DraftRequest::new(instructions, material, std::convert::identity, self.jobs.redactor()),
        ))
    }

    /// The first line of `text` is the title.
    pub fn open_pull_request(&self, base: &str, text: &str, draft: bool) -> Result<()> {
        let (title, body) = text.split_once('\n').unwrap_or((text, ""));
        let mut gh = self.command("gh");
        gh.args([
            "pr",
            "create",
            &format!("--base={base}"),
            &format!("--title={}", title.trim_start_matches("# ").trim()),
        ]);
        attended(
            gh.arg("--body-file=-")
                .args(draft.then_some("--draft"))
                .stdin(file_of(body.trim().as_bytes())?.into_file()),
        )
    }
}

/// The first line that is one word, as a model may say more around the name.
fn branch_name(reply: String) -> String {
    let is_name = |line: &&str| !line.is_empty() && !line.contains([' ', ':']);
    let name = reply.lines().map(|line| line.trim().trim_matches('`')).find(is_name);
    name.unwrap_or(&reply).to_owned()
}
