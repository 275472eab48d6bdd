//! Random things that the agent and the user do to a project.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use fastrand::Rng;

use crate::history::journal::fixture::{Fixture, Node, Tree, tree};

/// The rules below ignore `x`, and `.env` and `k.pem` are secrets.
const NAMES: [&str; 6] = ["a", "b", "c", "x", ".env", "k.pem"];
const IGNORE_RULES: [&str; 5] = ["", "x\n.env", "x/", "/x", "x\n!a/x"];
const GIT: [&str; 9] = [
    "git add -A",
    "git add -A; git commit -qm next",
    "git commit -qam next",
    "git stash -q",
    "git stash pop -q",
    "git reset -q --hard HEAD~",
    "git clean -qfdx",
    "git checkout -qB side",
    "git checkout -q master",
];

/// While the disk is full, no file can be larger than this. Some of the user's files are.
pub const ROOM: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    User,
    Agent,
}

/// A line that the user wrote, known by the time at which they did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(pub u64);

impl Line {
    pub fn all_in(node: &Node) -> Vec<Self> {
        let Node::File(bytes, _) = node else { return Vec::new() };
        let time = |start: usize| {
            let digits = bytes[start + 5..].iter().take_while(|byte| byte.is_ascii_digit());
            Self(digits.fold(0, |time, digit| time * 10 + u64::from(digit - b'0')))
        };
        memchr::memmem::find_iter(bytes, b"user ").map(time).collect()
    }
}

pub fn is_secret(path: &Path) -> bool {
    path.iter().any(|name| name == ".env" || name == "k.pem")
}

#[derive(Debug)]
pub enum Op {
    Write(PathBuf, Vec<u8>),
    Delete(PathBuf),
    Rename(PathBuf, PathBuf),
    Copy(PathBuf, PathBuf),
    Chmod(PathBuf, u32),
    Link(PathBuf, PathBuf),
    Folder(PathBuf),
    Git(&'static str),
}

impl Op {
    pub fn targets(&self) -> Vec<&Path> {
        match self {
            Self::Rename(from, to) => vec![from, to],
            Self::Write(path, _)
            | Self::Delete(path)
            | Self::Copy(_, path)
            | Self::Chmod(path, _)
            | Self::Link(path, _)
            | Self::Folder(path) => vec![path],
            Self::Git(_) => Vec::new(),
        }
    }

    /// The text of the command, where Belay would be able to read it.
    pub fn script(&self) -> Option<String> {
        match self {
            Self::Git(script) => Some((*script).to_owned()),
            Self::Copy(from, to) if is_outside(from) => Some(format!("cp -T {from:?} {to:?}")),
            Self::Rename(from, to) if is_outside(from) => Some(format!("mv -T {from:?} {to:?}")),
            _ => None,
        }
    }

    /// Whatever is in the way goes, which is how files and folders come to swap.
    fn run(&self, it: &Fixture) -> io::Result<()> {
        let clear = |path: &Path| {
            let path = it.path(path);
            _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            fs::create_dir_all(path.parent().unwrap()).map(|()| path)
        };
        let is_file = |path: &Path| it.path(path).symlink_metadata().is_ok_and(|it| it.is_file());
        match self {
            Self::Write(path, bytes) if is_file(path) => fs::write(it.path(path), bytes),
            Self::Write(path, bytes) => fs::write(clear(path)?, bytes),
            Self::Delete(path) => {
                fs::remove_file(it.path(path)).or_else(|_| fs::remove_dir_all(it.path(path)))
            }
            Self::Rename(from, to) => fs::rename(it.path(from), it.path(to)),
            Self::Copy(from, to) if is_file(from) => {
                let bytes = fs::read(it.path(from))?;
                fs::write(clear(to)?, bytes)
            }
            Self::Copy(..) => Ok(()),
            Self::Chmod(path, _) if it.path(path).is_symlink() => Ok(()),
            Self::Chmod(path, mode) => {
                fs::set_permissions(it.path(path), fs::Permissions::from_mode(*mode))
            }
            Self::Link(path, target) => symlink(target, clear(path)?),
            Self::Folder(path) => fs::create_dir(clear(path)?),
            Self::Git(script) => Ok(_ = it.user(&format!("({script}) || true"))),
        }
    }
}

fn is_outside(path: &Path) -> bool {
    path.starts_with("..")
}

/// What has been done so far, and the source of what is done next.
pub struct History {
    pub rng: Rng,
    pub story: Vec<String>,
    /// The lines that began outside the project, where no rewind can put them back.
    pub outside_lines: BTreeSet<Line>,
    pub has_used_outside: bool,
    /// Rises with each line written and each event, so that all lines differ.
    time: u64,
    /// The two ends of each rename or copy.
    links: Vec<[PathBuf; 2]>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let (rng, story) = (Rng::with_seed(seed), vec![format!("seed {seed}")]);
        Self {
            rng,
            story,
            outside_lines: BTreeSet::new(),
            has_used_outside: false,
            time: 0,
            links: Vec::new(),
        }
    }

    pub fn set_up(&mut self, it: &Fixture) {
        for name in ["p", "q"] {
            fs::write(it.base.join("outside").join(name), self.edit(None, Author::User, true))
                .unwrap();
        }
        self.outside_lines =
            tree(&it.base.join("outside")).values().flat_map(Line::all_in).collect();
        fs::write(it.path(".gitignore"), IGNORE_RULES[1]).unwrap();
        for _ in 0..8 {
            let op = self.file_op(it, Author::User);
            self.run(it, &op, "setup");
        }
        // A file from outside is told from a new one by its age.
        it.next_tick();
    }

    pub fn tick(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    pub fn run(&mut self, it: &Fixture, op: &Op, who: &str) {
        let result = op.run(it);
        if let Op::Rename(from, to) | Op::Copy(from, to) = op {
            self.links.push([from.clone(), to.clone()]);
            self.has_used_outside |= is_outside(from);
        }
        self.story.push(match op {
            Op::Write(path, bytes) => {
                let shown = bytes.escape_ascii().to_string().replace("........", "");
                format!("{who}: write {path:?} {shown}")
            }
            _ => format!("{who}: {op:?} {result:?}"),
        });
    }

    /// `paths`, and all that renames and copies connect them with.
    pub fn with_renames(&self, mut paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        loop {
            let is_related =
                |end: &PathBuf| paths.iter().any(|it| it.starts_with(end) || end.starts_with(it));
            let linked = self.links.iter().filter(|ends| ends.iter().any(is_related));
            let more =
                Vec::from_iter(linked.flatten().filter(|&end| !paths.contains(end)).cloned());
            if more.is_empty() {
                return paths;
            }
            paths.extend(more);
        }
    }

    /// Anything that a command can do.
    pub fn op(&mut self, it: &Fixture, author: Author, has_git: bool) -> Op {
        let outside = Path::new("../outside").join(self.rng.choice(["p", "q"]).unwrap());
        match (self.rng.u8(..20), author) {
            (0..4, _) if has_git => Op::Git(self.rng.choice(GIT).unwrap()),
            (4, Author::Agent) => Op::Rename(outside, self.path(&it.tree())),
            (5, Author::Agent) => Op::Copy(outside, self.path(&it.tree())),
            (6, Author::Agent) if self.has_used_outside => Op::Delete(outside),
            _ => self.file_op(it, author),
        }
    }

    /// What a file tool can do too.
    pub fn file_op(&mut self, it: &Fixture, author: Author) -> Op {
        let tree = it.tree();
        let path = self.path(&tree);
        match self.rng.u8(..20) {
            0 | 1 => Op::Delete(path),
            2..5 => Op::Rename(self.file(&tree).unwrap_or(path), self.path(&tree)),
            5 => Op::Rename(path, self.path(&tree)),
            6 | 7 => Op::Copy(self.file(&tree).unwrap_or(path), self.path(&tree)),
            8 => Op::Chmod(path, self.rng.choice([0o700, 0o755, 0o775]).unwrap()),
            9 => Op::Link(path, self.rng.choice(["a", "b", "nowhere"]).unwrap().into()),
            10 => Op::Folder(path),
            11 => Op::Write(
                path.with_file_name(".gitignore"),
                self.rng.choice(IGNORE_RULES).unwrap().into(),
            ),
            _ => {
                let path = self.file(&tree).filter(|_| self.rng.u8(..3) > 0).unwrap_or(path);
                let bytes = self.edit(tree.get(&path), author, false);
                Op::Write(path, bytes)
            }
        }
    }

    /// What an editor does: it adds a line to a text file, or makes a new one.
    pub fn save(&mut self, it: &Fixture) -> Op {
        let tree = it.tree();
        let is_text =
            |path: &PathBuf| matches!(&tree[path], Node::File(bytes, _) if !bytes.contains(&0));
        let path = self.file(&tree).filter(is_text).filter(|_| self.rng.u8(..4) > 0);
        let path = path.unwrap_or_else(|| format!("saved{}", self.time).into());
        let bytes = self.edit(tree.get(&path), Author::User, true);
        Op::Write(path, bytes)
    }

    fn file(&mut self, tree: &Tree) -> Option<PathBuf> {
        let files = tree
            .iter()
            .filter(|(path, node)| matches!(node, Node::File(..)) && !path.ends_with(".gitignore"));
        self.rng.choice(Vec::from_iter(files)).map(|(path, _)| path.clone())
    }

    /// Often one that exists. Its folders are no links or files.
    fn path(&mut self, tree: &Tree) -> PathBuf {
        let existing = Vec::from_iter(tree.keys().filter(|path| !path.ends_with(".gitignore")));
        if let Some(path) = self.rng.choice(existing).filter(|_| self.rng.u8(..3) == 0) {
            return path.clone();
        }
        let mut path = PathBuf::new();
        loop {
            path.push(self.rng.choice(NAMES).unwrap());
            if self.rng.u8(..3) > 0 || !matches!(tree.get(&path), None | Some(Node::Folder(_))) {
                return path;
            }
        }
    }

    /// Inserts, replaces or deletes a line of a file, or fills a new one. A `plain` edit adds text.
    fn edit(&mut self, old: Option<&Node>, author: Author, plain: bool) -> Vec<u8> {
        let mut lines = match old {
            Some(Node::File(bytes, _)) => {
                Vec::from_iter(bytes.split_inclusive(|&it| it == b'\n').map(Vec::from))
            }
            _ => Vec::new(),
        };
        let start = self.rng.usize(..=lines.len());
        let end = (start + self.rng.usize(..2)).min(lines.len());
        let count = if lines.is_empty() { 5 } else { self.rng.usize(usize::from(plain)..3) };
        let new = (0..count).map(|_| {
            let end = match self.rng.u8(..60) {
                0 if !plain => b"\0\n".to_vec(),
                1 | 2 => [&vec![b'.'; ROOM as usize][..], b"\n"].concat(),
                _ => self.rng.choice([&b"\n"[..], b"\r\n", b"\xe9\n"]).unwrap().to_vec(),
            };
            let name = if author == Author::User { "user" } else { "agent" };
            [format!("{name} {}", self.tick()).into_bytes(), end].concat()
        });
        lines.splice(start..end, Vec::from_iter(new));
        lines.concat()
    }
}
