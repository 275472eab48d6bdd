//! `kill -9`, and the next start.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use belay::history::journal::{Doubt, Scope};
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

use super::child;
use super::fixture::{Fixture, at, tree};

fn die() {
    kill_process(getpid(), Signal::KILL).unwrap();
}

fn run_until_killed(it: &Fixture, test: &str) {
    assert_eq!(child::command(it, test).output().unwrap().status.signal(), Some(libc::SIGKILL));
}

#[test]
fn nested_repositories_are_rewound_after_a_kill_and_no_git_folder_is_touched() {
    if let Some(it) = child::fixture() {
        it.command("echo 2 > module/a");
        let _step = it.lock().begin(it.origin(), Scope::Tree).unwrap();
        it.user("echo 2 > clone/a; echo 2 > clone/b.log");
        return die();
    }
    let mut it = Fixture::committed(
        "git init -q ../lib; cd ../lib; echo 1 > a; git add a; git commit -qm first; cd ../project
         git init -q; git -c protocol.file.allow=always submodule -q add ../lib module
         printf '*.log\\nmodule\\n' > .gitignore",
    );
    it.user("git clone -q ../lib clone");
    let repositories = || [".git", "clone/.git"].map(|name| tree(&it.path(name)));
    let (start, before, git_before) = (it.mark(), it.tree(), repositories());
    run_until_killed(
        &it,
        "crash::nested_repositories_are_rewound_after_a_kill_and_no_git_folder_is_touched",
    );
    it.restart();

    let outcome = it.rewind(start);
    assert_eq!(it.changes(&outcome.restored), ["M module/a"]);
    let unconfirmed = ["clone/a", "clone/b.log"].map(|it| format!("{it}: Unconfirmed(AfterCrash)"));
    assert_eq!(it.left(&outcome), unconfirmed);
    it.force(&at(start));
    assert_eq!(it.tree(), before);
    assert_eq!([".git", "clone/.git"].map(|name| tree(&it.path(name))), git_before);
    assert!(it.path("module/.git").is_file());
}

#[test]
fn after_a_kill_only_what_was_expected_is_beyond_doubt() {
    if let Some(it) = child::fixture() {
        let step = it.lock().begin(it.origin(), it.targets(&["a", "b"])).unwrap();
        for name in ["a", "b"] {
            step.expect(&it.path(name), b"2\n").unwrap();
            fs::write(it.path(name), "2\n").unwrap();
        }
        return die();
    }
    let it = Fixture::new("echo 1 | tee a b");
    let start = it.mark();
    run_until_killed(&it, "crash::after_a_kill_only_what_was_expected_is_beyond_doubt");
    it.user("echo mine >> b");
    let doubts = Vec::from_iter(it.plan(start).files.iter().map(|file| file.doubt));
    assert_eq!(doubts, [Doubt::None, Doubt::AfterCrash]);
}

#[test]
fn the_temp_file_of_a_write_that_was_killed_is_removed() {
    if let Some(it) = child::fixture() {
        let step = it.lock().begin(it.origin(), it.targets(&["a"])).unwrap();
        step.expect(&it.path("a"), b"two\n").unwrap();
        // The write's second byte is fatal.
        for (resource, most) in [(Resource::Core, 0), (Resource::Fsize, 1)] {
            setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).unwrap();
        }
        _ = belay::project::write_file(&it.path("a"), b"two\n");
        return;
    }
    let it = Fixture::new("echo 1 | tee a .belay-mine");
    let (start, before) = (it.mark(), it.tree());
    let mut child =
        child::command(&it, "crash::the_temp_file_of_a_write_that_was_killed_is_removed");
    assert_eq!(child.output().unwrap().status.signal(), Some(libc::SIGXFSZ));
    assert_ne!(it.tree(), before);
    assert!(it.plan(start).files.is_empty());
    assert_eq!(it.tree(), before);
}

/// Kills the child before each system call that writes, in turn. The journal needs no hooks for it.
#[cfg(target_os = "linux")]
mod everywhere {
    use std::os::unix::fs::symlink;
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::{Command, Stdio};
    use std::ptr::null_mut;

    use belay::history::journal::{Goal, StepKind};
    use libc::{c_int, c_long, c_void, pid_t};

    use super::*;
    use crate::history::journal::fixture::{Node, Tree, chmod};

    const WRITES: &[c_long] = &[
        libc::SYS_write,
        libc::SYS_pwrite64,
        libc::SYS_ftruncate,
        libc::SYS_fsync,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        libc::SYS_linkat,
        libc::SYS_mkdirat,
        libc::SYS_renameat2,
        libc::SYS_symlinkat,
        libc::SYS_unlinkat,
    ];

    /// What the C library calls in place of the above where the system has them.
    #[cfg(target_arch = "x86_64")]
    const OLD_WRITES: &[c_long] = &[
        libc::SYS_chmod,
        libc::SYS_mkdir,
        libc::SYS_rename,
        libc::SYS_rmdir,
        libc::SYS_symlink,
        libc::SYS_unlink,
    ];
    #[cfg(not(target_arch = "x86_64"))]
    const OLD_WRITES: &[c_long] = &[];

    /// In the child: runs `work` under the parent's eye.
    fn traced(work: impl FnOnce()) {
        // SAFETY: neither call reads or writes memory of this process.
        unsafe {
            let null = null_mut::<c_void>();
            assert_eq!(libc::ptrace(libc::PTRACE_TRACEME, 0, null, null), 0);
            libc::raise(libc::SIGSTOP);
            work();
            libc::_exit(0);
        }
    }

    fn wait(pid: pid_t) -> (pid_t, c_int) {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        (unsafe { libc::waitpid(pid, &mut status, libc::__WALL) }, status)
    }

    /// Lets the child make `allowed` writes and kills it at the next. `false` if it finished first.
    fn kill_after(mut command: Command, mut allowed: usize) -> bool {
        let mut child = command.process_group(0).stdout(Stdio::null()).spawn().unwrap();
        let (thread, mut status) = wait(-(child.id() as pid_t));
        assert!(libc::WIFSTOPPED(status), "the child could not be traced");
        let mut entering = false;
        while libc::WIFSTOPPED(status) {
            let null = null_mut::<c_void>();
            // SAFETY: the request takes no pointer.
            unsafe { libc::ptrace(libc::PTRACE_SYSCALL, thread, null, null) };
            status = wait(thread).1;
            if !libc::WIFSTOPPED(status) || libc::WSTOPSIG(status) != libc::SIGTRAP {
                continue;
            }
            entering = !entering;
            let call = fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap();
            let number = call.split(' ').next().unwrap().parse().unwrap_or(-1);
            if entering && (WRITES.contains(&number) || OLD_WRITES.contains(&number)) {
                match allowed.checked_sub(1) {
                    Some(left) => allowed = left,
                    None => child.kill().unwrap(),
                }
            }
        }
        // This has been reaped already if the test ran on the child's main thread.
        _ = child.wait();
        assert!(libc::WIFSIGNALED(status) || libc::WEXITSTATUS(status) == 0, "the child failed");
        libc::WIFSIGNALED(status)
    }

    const PROJECT: &str = "mkdir d; echo 1 | tee a d/a swap run; seq 5 > merged; ln -s a link";
    const TARGETS: &[&str] = &["a", "d", "swap", "run", "merged", "link", "new/deep/a"];

    /// A change of every kind, in this process so that each is a place to be killed at.
    fn act(it: &Fixture) {
        fs::write(it.path("a"), "2\n").unwrap();
        fs::write(it.path("merged"), "one\n2\n3\n4\n5\n").unwrap();
        fs::remove_dir_all(it.path("d")).unwrap();
        fs::write(it.path("d"), "file\n").unwrap();
        fs::remove_file(it.path("swap")).unwrap();
        fs::create_dir(it.path("swap")).unwrap();
        fs::remove_file(it.path("link")).unwrap();
        symlink("run", it.path("link")).unwrap();
        fs::create_dir_all(it.path("new/deep")).unwrap();
        fs::write(it.path("new/deep/a"), "new\n").unwrap();
        chmod(&it.path("run"), 0o755);
    }

    fn kill_a_step_everywhere(new: fn(&str) -> Fixture, test: &str) {
        for writes in 0.. {
            let mut it = new(PROJECT);
            let (start, before) = (it.mark(), it.tree());
            let killed = kill_after(child::command(&it, test), writes);
            let found = it.tree();
            it.restart();
            it.journal.warm().unwrap();

            let outcome = it.force(&at(start));
            assert_eq!((&outcome.left, it.tree()), (&vec![], before), "after {writes} writes");
            if outcome.step.is_some() {
                it.redo(&outcome);
            }
            assert_eq!(it.tree(), found, "after {writes} writes");
            if !killed {
                return assert!(writes > 30, "only {writes} writes were seen");
            }
        }
    }

    #[test]
    fn a_command_and_the_first_snapshot() {
        match child::fixture() {
            Some(it) => traced(|| {
                it.journal.warm().unwrap();
                it.step(Scope::Tree, || act(&it));
            }),
            None => kill_a_step_everywhere(
                Fixture::committed,
                "crash::everywhere::a_command_and_the_first_snapshot",
            ),
        }
    }

    #[test]
    fn a_file_tool() {
        match child::fixture() {
            Some(it) => traced(|| _ = it.step(it.targets(TARGETS), || act(&it))),
            None => kill_a_step_everywhere(Fixture::new, "crash::everywhere::a_file_tool"),
        }
    }

    #[test]
    fn a_rewind() {
        if let Some(it) = child::fixture() {
            let plan = it.plan(it.journal.steps(None).unwrap()[0].id.mark_before());
            return traced(|| _ = it.apply(&plan, &Default::default()));
        }
        for writes in 0.. {
            let mut it = Fixture::new(PROJECT);
            let (start, mut expected) = (it.mark(), it.tree());
            it.step(Scope::Tree, || act(&it));
            it.user("echo 6 >> merged");
            let before = it.tree();
            if let Some(Node::File(bytes, _)) = expected.get_mut(Path::new("merged")) {
                bytes.extend(b"6\n");
            }
            let killed = kill_after(child::command(&it, "crash::everywhere::a_rewind"), writes);
            it.restart();

            let steps = it.journal.steps(None).unwrap();
            let whole = |tree: Tree| {
                tree.iter().all(|(path, node)| {
                    [&before, &expected].iter().any(|it| it.get(path) == Some(node))
                })
            };
            assert!(whole(it.tree()), "after {writes} writes: {:?}", it.tree());
            // What was done of it can be taken back, and the rest can be done.
            if let Some(rewind) = steps.iter().find(|step| step.kind == StepKind::Rewind) {
                let redone = it.force(&Goal::Undo(rewind.id));
                assert_eq!(it.tree(), before, "after {writes} writes");
                it.redo(&redone);
            }
            assert_eq!((it.rewind(start).left, it.tree()), (vec![], expected), "after {writes}");
            if !killed {
                return assert!(writes > 30, "only {writes} writes were seen");
            }
        }
    }
}
