//! `belay worktree`: listing, landing and removing the worktrees that Belay has made.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::flags::RunArgs;
use super::headless::{self, attendance};
use crate::agent::Selection;
use crate::frontend::lines::terminal::{errln, outln, print_table};
use crate::frontend::lines::{Progress, json, landing};
use crate::history::conversation;
use crate::history::rewind::History;
use crate::history::worktree::{Lander, Leftovers, Phase, Worktree};
use crate::host::{Environment, LaunchSpec, UsageError};
use crate::process::Lineage;
use crate::protocol::{Approval, LandSpec, Mode, Offer, Op};
use crate::util::text;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show each worktree with its size, and what has not landed
    List {
        /// Those of every project, and the work that was kept of removed ones
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Merge a worktree's changes into the project, as a step that a rewind takes back
    Land(LandArgs),
    /// Have the agent resolve the overlaps between a worktree and the project, in the worktree
    Resolve {
        /// An id, or `latest`
        id: String,
        #[command(flatten)]
        run: Box<RunArgs>,
    },
    /// Remove worktrees. Work that has not landed is refused, or else kept
    Remove(RemoveArgs),
}

#[derive(Debug, clap::Args)]
pub struct LandArgs {
    /// An id, or `latest`. Within a worktree, that one by default
    id: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Show what would land, as a diff, and do nothing
    #[arg(long, conflicts_with_all = ["check", "verify"])]
    dry_run: bool,
    /// Land only if the project's check passes on the merged result
    #[arg(long)]
    check: bool,
    /// Like --check, with this command as the check
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Leave this file or folder out (repeatable)
    #[arg(long, value_name = "PATH")]
    keep: Vec<PathBuf>,
    /// Land this path although git ignores it, or although it overlaps your edits (repeatable)
    #[arg(long, value_name = "PATH")]
    also: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct RemoveArgs {
    /// Ids, or `latest`
    #[arg(required_unless_present = "all")]
    ids: Vec<String>,
    /// Every worktree of this project
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Remove it although it has work that has not landed. That work is kept
    #[arg(short, long)]
    yes: bool,
    /// Delete that work too, for good
    #[arg(long, requires = "yes")]
    purge: bool,
}

pub async fn run(environment: &Environment, command: Option<Command>) -> Result<u8> {
    match command.unwrap_or(Command::List { all: false, json: false }) {
        Command::List { all, json } => {
            list(&environment.history(None, None)?, all, json).map(|()| 0)
        }
        Command::Land(args) => land(environment, args).await,
        Command::Resolve { id, run } => resolve(environment, &id, &run).await,
        Command::Remove(args) => remove(&environment.history(None, None)?, &args),
    }
}

/// A worktree, with all that the list says of it.
struct Described {
    worktree: Worktree,
    conversation: Option<String>,
    bytes: u64,
    /// What has not landed, or why that is unknown.
    offer: Result<Offer>,
}

impl Described {
    fn new(worktree: Worktree, history: &History) -> Result<Self> {
        let lander = Lander::new(history, std::slice::from_ref(&worktree), &[]);
        let offer = lander.map(|mut lander| lander.offers.remove(0));
        Ok(Self {
            conversation: worktree.conversation(history)?,
            bytes: worktree.size(),
            offer,
            worktree,
        })
    }

    fn state(&self) -> &'static str {
        match self.worktree.record.phase {
            _ if self.worktree.is_missing() => "missing",
            Phase::Removed => "removed",
            _ => "open",
        }
    }

    fn json(&self) -> Value {
        let Self { worktree, conversation, bytes, offer } = self;
        let files = offer.iter().flat_map(|offer| &offer.files);
        json!({
            "id": worktree.id,
            "path": worktree.work_folder().to_string_lossy(),
            "project": worktree.record.project.to_string_lossy(),
            "conversation": conversation,
            "state": self.state(),
            "created": worktree.record.made / 1_000_000,
            "bytes": bytes,
            "try": worktree.record.race.as_ref().map(|race| &race.attempt.entrant),
            "unlanded": Vec::from_iter(files.map(|file| file.name.to_string_lossy())),
            "ignored": Vec::from_iter(offer.iter().flat_map(|offer| &offer.ignored)),
            "error": offer.as_ref().err().map(|error| format!("{error:#}")),
        })
    }

    fn row(&self, history: &History) -> Result<[String; 6]> {
        let Worktree { id, record, .. } = &self.worktree;
        let work = match &self.offer {
            Err(_) if self.worktree.is_missing() => "its folder was deleted".to_owned(),
            Err(error) => text::one_line(&format!("{error:#}"), 200),
            Ok(offer) if offer.files.is_empty() && !offer.ignored.is_empty() => {
                format!("only {}", text::count(offer.ignored.len(), "ignored file"))
            }
            Ok(offer) if offer.files.is_empty() => "nothing to land".to_owned(),
            Ok(offer) => format!("{} to land", text::count(offer.files.len(), "file")),
        };
        let work = if record.phase == Phase::Removed { format!("removed, {work}") } else { work };
        let summary =
            self.conversation.as_ref().map(|id| history.store.summary(id)).transpose()?.flatten();
        let attempt = record
            .race
            .as_ref()
            .map(|it| format!("{} ({}): ", it.attempt.entrant, it.attempt.standing()));
        let title = attempt.unwrap_or_default() + &summary.map(|it| it.title).unwrap_or_default();
        Ok([
            id.clone(),
            text::age(conversation::now() - record.made / 1_000_000),
            text::bytes(self.bytes),
            work,
            text::one_line(&title, 50),
            text::file_name(&self.worktree.work_folder().to_string_lossy()),
        ])
    }
}

fn list(history: &History, shows_all: bool, as_json: bool) -> Result<()> {
    history.worktrees.sweep();
    let mut worktrees =
        if shows_all { history.worktrees.all() } else { history.worktrees.of(&history.project) };
    let removed =
        worktrees.extract_if(.., |it| !shows_all && it.record.phase == Phase::Removed).count();
    let listed =
        worktrees.into_iter().map(|it| Described::new(it, history)).collect::<Result<Vec<_>>>()?;
    if as_json {
        json::print(&Vec::from_iter(listed.iter().map(Described::json)));
        return Ok(());
    }
    print_table(&listed.iter().map(|it| it.row(history)).collect::<Result<Vec<_>>>()?);
    if listed.is_empty() {
        errln!("There is no worktree. `belay --worktree` makes one.");
    }
    if removed > 0 {
        errln!("The work of {} is kept. --all lists it.", text::count(removed, "removed worktree"));
    }
    Ok(())
}

async fn land(environment: &Environment, args: LandArgs) -> Result<u8> {
    let history = environment.history(None, None)?;
    let name = args.id.or_else(|| environment.worktree.as_ref().map(|it| it.id.clone()));
    let name =
        name.context(UsageError("name the worktree by its id, or as `latest`".to_owned()))?;
    let worktree = history.worktrees.find(&name, &history.project)?;
    let from_root = |paths: &[PathBuf]| -> Result<Vec<_>> {
        let roots = [worktree.path(), worktree.record.project.clone()];
        let name = |path: &PathBuf| {
            let real = history.project.locate_entry(path)?;
            let name = roots.iter().find_map(|root| real.strip_prefix(root).ok());
            Ok(name
                .with_context(|| format!("{} is outside the project", path.display()))?
                .to_owned())
        };
        paths.iter().map(name).collect()
    };
    let spec = LandSpec {
        worktrees: vec![worktree.id.clone()],
        keep: from_root(&args.keep)?,
        also: from_root(&args.also)?,
        checks_first: args.check || args.verify.is_some(),
        is_agreed: args.yes,
        is_from_shell: true,
    };
    if args.dry_run {
        let lander = Lander::new(&history, &[worktree], &spec.also)?;
        let picks = lander.picks_for(&spec)?;
        landing::show(&mut std::io::stdout(), &lander.offers[0], &picks);
        return Ok(u8::from(
            lander.held_back(&picks).iter().any(|(name, _)| !spec.leaves_out(name)),
        ));
    }

    Lineage::descend()?;
    // The settings are the project's own, which the worktree cannot change.
    let environment = environment.at(worktree.project_root()?, &[])?;
    // Under `trusted` the check needs no answer either, and the agent's code stays in the sandbox.
    let is_confined = environment.settings.approval == Some(Approval::Trusted);
    let approval = (args.yes && !is_confined).then_some(Approval::Yolo);
    let launch = LaunchSpec {
        mode: Some(Mode::Agent),
        approval,
        verify: args.verify,
        ..LaunchSpec::default()
    };
    let (keyboard, frontend) = attendance();
    let setup = launch.setup(&environment, Selection::default(), frontend)?;
    headless::perform(
        setup,
        Op::Land(spec),
        false,
        |project| Progress::for_run(project, false),
        keyboard,
    )
    .await
}

async fn resolve(environment: &Environment, name: &str, args: &RunArgs) -> Result<u8> {
    let problem = "this goes on with the worktree's own conversation, so it takes no --resume, --worktree or --from";
    ensure!(
        args.spec().resume.is_none() && !args.place.is_wanted(),
        UsageError(problem.to_owned())
    );
    let history = environment.history(None, None)?;
    let worktree = history.worktrees.find(name, &history.project)?;
    if worktree.record.phase == Phase::Removed || worktree.is_missing() {
        bail!("the worktree {} is gone, so no agent can work in it", worktree.id);
    }
    let spec = LaunchSpec { resume: worktree.conversation(&history)?, ..args.spec() };
    headless::work(&environment.at(&worktree.path(), &[])?, args, spec, Op::Resolve, false).await
}

/// Removes all that can be removed, and names each that cannot.
fn remove(history: &History, args: &RemoveArgs) -> Result<u8> {
    let find = |name: &String| history.worktrees.find(name, &history.project);
    let mut worktrees = match args.all {
        true => history.worktrees.of(&history.project),
        false => args.ids.iter().map(find).collect::<Result<_>>()?,
    };
    worktrees.retain(|it| !args.all || args.purge || it.record.phase == Phase::Open);
    if worktrees.is_empty() {
        errln!("There is no worktree.");
    }
    let allowed = if args.yes { Leftovers::Any } else { Leftovers::None };
    let mut has_failed = false;
    for worktree in worktrees {
        let id = worktree.id.clone();
        match if args.purge { worktree.purge(history) } else { worktree.remove(history, allowed) } {
            Ok(removal) => {
                outln!("Removed the worktree {id}.");
                removal.sentences(&id).for_each(|sentence| outln!("{sentence}"));
            }
            Err(error) => {
                errln!("belay: {error:#}");
                has_failed = true;
            }
        }
    }
    Ok(has_failed.into())
}
