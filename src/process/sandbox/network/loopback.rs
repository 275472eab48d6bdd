//! The loopback interface that a conversation's confined commands share.
//!
//! On Linux it is that of a network namespace. bubblewrap makes the namespace, because some systems
//! let no other program do so, and then exits: Belay's open files keep the namespace alive. A command
//! enters it just before it starts its own bubblewrap.
//!
//! Belay itself cannot enter, as it has threads. But a socket stays in the namespace in which it was
//! made, so a short-lived child makes one there and passes it back.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketType,
};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use super::IS_MACOS;
use super::listeners::Table;
use crate::process::Job;
use crate::util::{blocking, text};

/// The network interface behind `localhost` for all of one conversation's sandboxed commands.
#[derive(Debug)]
pub struct Loopback {
    /// `None` on macOS, where commands use the machine's loopback.
    namespace: Option<Arc<Namespace>>,
    /// How many commands are running on it.
    commands: watch::Sender<usize>,
}

#[derive(Debug)]
struct Namespace {
    /// The user namespace that owns the network's, unless that is Belay's own, and then the network's.
    handles: Vec<File>,
    table: Mutex<Table>,
}

impl Loopback {
    /// This blocks.
    pub(super) fn new(bubblewrap: &Path) -> Result<Self> {
        let namespace =
            (!IS_MACOS).then(|| Namespace::new(bubblewrap).map(Arc::new)).transpose()?;
        Ok(Self { namespace, commands: watch::Sender::new(0) })
    }

    /// Makes `command` start on this loopback.
    pub fn attach(&self, command: &mut Command) {
        if let Some(namespace) = self.namespace.clone() {
            // SAFETY: entering takes plain system calls, which are safe between fork and exec.
            unsafe { command.pre_exec(move || namespace.handles.iter().try_for_each(enter)) };
        }
    }

    /// Counts `job` among the running commands until it is over.
    pub fn follow(&self, job: &Job) {
        let (job, commands) = (job.clone(), self.commands.clone());
        commands.send_modify(|count| *count += 1);
        tokio::spawn(async move {
            job.over().await;
            commands.send_modify(|count| *count -= 1);
        });
    }

    pub(super) fn is_idle(&self) -> bool {
        *self.commands.borrow() == 0
    }

    /// Waits until a command is running.
    pub(super) async fn in_use(&self) {
        _ = self.commands.subscribe().wait_for(|&count| count > 0).await;
    }

    /// The ports on which something listens in the namespace. This blocks.
    ///
    /// There are none while no command runs. The table is not asked then, as it may be a few seconds
    /// out of date, and nobody asks again until the next command.
    pub(super) fn listening_ports(&self) -> BTreeSet<u16> {
        let Some(namespace) = self.namespace.as_ref().filter(|_| !self.is_idle()) else {
            return BTreeSet::new();
        };
        let mut table = namespace.table.lock();
        table.refresh();
        table.listeners().iter().map(SocketAddr::port).collect()
    }

    /// A non-blocking socket that listens at `address`. This blocks.
    pub(super) fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, 1024)?;
        Ok(socket.into())
    }

    /// Connects to the server on `port`, at the address where [`Self::listening_ports`] last found it.
    pub(super) async fn connect(self: Arc<Self>, port: u16) -> Result<TcpStream> {
        let prepare = move || {
            let find = |it: &Arc<Namespace>| {
                it.table.lock().listeners().iter().copied().find(|it| it.port() == port)
            };
            let address =
                self.namespace.as_ref().and_then(find).context("the server has stopped")?;
            Ok((self.socket(address)?, address))
        };
        let (socket, address) = blocking(prepare).await?;
        // Linux takes an unspecified address for the loopback's.
        Ok(TcpSocket::from_std_stream(socket.into()).connect(address).await?)
    }

    /// A non-blocking TCP socket for the family of `address`.
    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let (ours, theirs) = UnixDatagram::pair()?;
        let send = move || {
            let socket = net::socket(family, SocketType::STREAM, None)?;
            let (sockets, mut space) = ([socket.as_fd()], ONE_FILE);
            let mut message = SendAncillaryBuffer::new(&mut space);
            message.push(SendAncillaryMessage::ScmRights(&sockets));
            net::sendmsg(&theirs, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
            Ok(())
        };
        let mut child = Command::new("/bin/sh");
        self.attach(child.args(["-c", ":"]).env_clear().current_dir("/").stdin(Stdio::null()));
        // SAFETY: the closure makes system calls and allocates nothing.
        unsafe { child.pre_exec(send) }.status()?;

        let mut space = ONE_FILE;
        let mut message = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut message, RECEIVING)?;
        let socket = message.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        let socket = socket.ok_or_else(|| io::Error::other("too many files are open"))?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }
}

impl Namespace {
    fn new(bubblewrap: &Path) -> Result<Self> {
        let mut command = Command::new(bubblewrap);
        command.args("--unshare-user-try --unshare-net --ro-bind / / --chdir / --".split(' '));
        command.args(["/bin/sh", "-c", "echo $$; read -r _"]).env_clear().current_dir("/");
        let mut holder =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pid = holder.stdout.take().and_then(|it| BufReader::new(it).lines().next()?.ok());
        let namespace = pid.map(|pid| Self::of(&Path::new("/proc").join(pid)));
        // Waiting closes the shell's input, which ends it.
        let said = holder.wait_with_output()?.stderr;
        match namespace {
            Some(namespace) => namespace.context("its network cannot be opened"),
            None => bail!("{}", text::one_line(&String::from_utf8_lossy(&said), 200)),
        }
    }

    /// The namespace of the process whose folder in `/proc` is `process`.
    fn of(process: &Path) -> io::Result<Self> {
        let open = |name| File::open(process.join(name));
        let (user, own) = (open("ns/user")?, std::fs::metadata("/proc/self/ns/user")?.ino());
        let user = (user.metadata()?.ino() != own).then_some(user);
        Ok(Self {
            handles: user.into_iter().chain([open("ns/net")?]).collect(),
            table: Mutex::new(Table::open(&process.join("net"))?),
        })
    }
}

/// Room for a message that carries one open file.
const ONE_FILE: [MaybeUninit<u8>; rustix::cmsg_space!(ScmRights(1))] = [MaybeUninit::uninit(); _];

#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::DONTWAIT.union(RecvFlags::CMSG_CLOEXEC);
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::DONTWAIT;

#[cfg(target_os = "linux")]
fn enter(namespace: &File) -> io::Result<()> {
    // SAFETY: `setns` only reads its arguments, and the file is open.
    match unsafe { libc::setns(std::os::fd::AsRawFd::as_raw_fd(namespace), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn enter(_namespace: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
