//! The commands as they are typed. The doc comments of variants and fields are the help text.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::examples::with_examples;
use super::flags::{ProjectArgs, RunArgs};
use super::target::{Query, Target};
use super::{
    accounts, bisect, blame, command_rules, config, conversations, doctor, files, git, image,
    import, login, mcp, provider, race, reference, review, rewind, skills, trust, worktree,
};

/// What `belay --help` prints: one screen, which names every command.
const OVERVIEW: &str = include_str!("../../assets/help.txt");

/// A terminal workspace where a coding agent works and you stay in charge
#[derive(Debug, Parser)]
#[command(name = "belay", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Open the workspace and send this at once
    pub prompt: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub project: ProjectArgs,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run one task line by line, without the full screen
    Agent {
        /// Piped input is added to it
        task: Option<String>,
        /// Print the conversation's id and return, while the task goes on
        #[arg(long)]
        detach: bool,
        /// Have the answer be JSON that fits the JSON Schema in this file
        #[arg(long, value_name = "FILE")]
        output_schema: Option<PathBuf>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Plan a task, and have each step done by the best agent that is available
    Run {
        /// Piped input is added to it
        task: Option<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Have several models or agents try one task, each in a worktree, and let the tests choose
    Race(Box<race::Args>),
    /// List, land and remove the worktrees that agents have worked in
    Worktree {
        #[command(subcommand)]
        command: Option<worktree::Command>,
    },
    /// Ask about the project, changing nothing
    Chat {
        /// Without one, the workspace opens in ask mode
        question: Option<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// List the live conversations of every project, those that wait for you first
    Ps {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the workspace on a live conversation
    Attach {
        /// Without one, all that are live in this project, or else in any
        id: Option<String>,
        /// The workspace as append-only lines, for screen readers and dumb terminals
        #[arg(long)]
        plain: bool,
    },
    /// Wait for a conversation's turn to end, and print its answer
    Wait {
        id: String,
        /// Print the last events as JSON Lines, and nothing else
        #[arg(long)]
        json: bool,
    },
    /// End a live conversation and its processes
    Stop {
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Those of every project
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Try the workspace on a scratch project, with a scripted model
    Demo,
    /// Take back the last turn here that changed files, or any one turn or step
    Rewind(rewind::Args),
    /// Show the prompt, the model and the step that wrote each line of a file
    Blame(blame::Args),
    /// Find the first step at which a command fails, in a temporary worktree
    Bisect(bisect::Args),
    /// List, search, export and import conversations
    Conversations {
        #[command(subcommand)]
        command: Option<conversations::Command>,
    },
    /// Add, choose and remove profiles, and list their models
    #[command(subcommand)]
    Provider(provider::Command),
    /// Keep a profile's key, typed or piped in, in the system keyring
    Login(login::Args),
    /// Remove a profile's saved key
    Logout(Target),
    /// Show the profile in use, and where its key comes from
    Whoami(Query),
    /// Send the model one short request
    Ping(Query),
    /// Tokens and cost by model, against your caps
    Usage {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List, save and remove the attachments kept with conversations
    #[command(subcommand)]
    Files(files::Command),
    /// Make or change an image, through OpenAI or Gemini
    #[command(subcommand)]
    Image(image::Command),
    /// Show the system prompt that a new conversation here would get
    SystemPrompt,
    /// Show which models and agents are usable here, and why not
    Providers {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, choose and remove the accounts of other agents
    Accounts {
        #[command(subcommand)]
        command: Option<accounts::Command>,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// Show the rules in force, or which one decides a command
    #[command(name = "command-rules")]
    Rules(command_rules::Args),
    /// Show what the project's settings would run or change, and trust them
    Trust(trust::Args),
    /// Have a fresh model or another agent review the uncommitted changes, a branch or a commit
    Review(review::Args),
    #[command(flatten)]
    Git(git::Command),
    /// Add, list, test, log in to and remove MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List, create and sync skills
    #[command(subcommand)]
    Skills(skills::Command),
    /// Show the project's memory, or add a note to it
    Memory {
        note: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let an editor drive Belay, over the Agent Client Protocol
    Acp(Box<RunArgs>),
    /// Read and change your settings
    #[command(subcommand)]
    Config(config::Command),
    /// Bring over your servers, rules and hooks from Claude Code, Codex, Gemini CLI and opencode
    Import(import::Args),
    /// Check the set-up, and name each fix
    Doctor(doctor::Doctor),
    /// Print completions for a shell
    Completion { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the JSON Schemas of the config and of --json events
    Schema {
        /// Only this one
        of: Option<reference::Subject>,
    },
    /// Install the latest version from where this one came, through cargo
    Update {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Print the version
    Version {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    /// Whether the command prints events as JSON Lines, and so its errors too.
    pub fn prints_events(&self) -> bool {
        match self {
            Self::Agent { run, .. } | Self::Run { run, .. } | Self::Chat { run, .. } => run.json,
            Self::Race(args) => args.run.json,
            Self::Worktree { command: Some(worktree::Command::Resolve { run, .. }) } => run.json,
            Self::Wait { json, .. } => *json,
            _ => false,
        }
    }
}

impl Args {
    pub fn definition() -> clap::Command {
        with_examples(Self::command(), "belay").override_help(OVERVIEW)
    }

    /// Parses the process's arguments. Flags may also stand before their command, as in
    /// `belay -m x agent …`.
    pub fn read() -> Result<Self, clap::Error> {
        let mut words = Vec::from_iter(std::env::args_os());
        // Only help needs the examples, which take long to add.
        let matches = |words: &[_]| match Self::command().try_get_matches_from(words) {
            Err(error) if error.kind() != ErrorKind::DisplayVersion => {
                Self::definition().try_get_matches_from(words)
            }
            parsed => parsed,
        };
        let mut found = matches(&words)?;
        // A word may equal the command's name and yet be a flag's value, as the first `agent` is in
        // `belay -m agent agent`. The word is the command only if the words before it parse alone.
        let is_command = |&at: &usize| {
            words[at].to_str() == found.subcommand_name()
                && (at == 1 || matches(&words[..at]).is_ok())
        };
        if let Some(at @ 2..) = (1..words.len()).find(is_command) {
            let names = std::iter::successors(found.subcommand(), |(_, inner)| inner.subcommand());
            let depth =
                names.zip(&words[at..]).take_while(|((name, _), word)| word == name).count();
            words[1..at + depth].rotate_right(depth);
            found = matches(&words)?;
        }
        let args = Self::from_arg_matches(&found)?;
        match args.prompt.as_deref().filter(|_| !words.contains(&"--".into())) {
            Some(prompt) => Self::check_for_typo(prompt).map(|()| args),
            None => Ok(args),
        }
    }

    /// Fails if a prompt is one letter away from the name of a command, and so was hardly meant for a model.
    fn check_for_typo(prompt: &str) -> Result<(), clap::Error> {
        // Short names are one letter away from too many words.
        if prompt.len() < 5 || prompt.contains(' ') {
            return Ok(());
        }
        let belay = Self::command();
        let mut names = belay.get_subcommands().map(clap::Command::get_name);
        names.find(|name| strsim::osa_distance(name, prompt) == 1).map_or(Ok(()), |name| {
            let problem = format!(
                "there is no command `{prompt}`; did you mean `{name}`? To send it as a prompt, put `--` before it\n"
            );
            Err(clap::Error::raw(ErrorKind::InvalidSubcommand, problem))
        })
    }

    /// Whether a command line that could not be parsed seems to expect its error as JSON Lines.
    pub fn asks_for_events() -> bool {
        let has = |word: &str| std::env::args_os().any(|given| given == word);
        has("--json") && ["agent", "run", "chat", "race"].into_iter().any(has)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overview_fits_one_screen_and_leads_to_every_command_and_flag() {
        assert!(OVERVIEW.lines().count() < 24);
        assert!(OVERVIEW.lines().all(|line| line.chars().count() < 80));

        let mut belay = Args::definition();
        belay.build();
        let groups = OVERVIEW.split("\n\n").find_map(|it| it.strip_prefix("Commands:\n")).unwrap();
        let lists = groups.lines().filter_map(|line| line.rsplit("  ").next());
        let mut listed =
            Vec::from_iter(lists.flat_map(|it| it.split_terminator(',')).map(str::trim));
        let mut commands = Vec::from_iter(belay.get_subcommands().map(clap::Command::get_name));
        listed.sort_unstable();
        commands.sort_unstable();
        assert_eq!(listed, commands);

        let agent = belay.find_subcommand("agent").unwrap().clone().render_long_help().to_string();
        for flag in belay.get_arguments().filter_map(clap::Arg::get_long) {
            let flag = format!("--{flag}");
            assert!(agent.contains(&flag) || OVERVIEW.contains(&flag), "{flag}");
        }
    }
}
