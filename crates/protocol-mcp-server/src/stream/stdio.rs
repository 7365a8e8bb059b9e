//! This process's stdin and stdout, without tokio's blocking pool.
//!
//! A read that waits in that pool cannot be cancelled, and keeps the runtime from shutting down.
//! So pipes and sockets are polled, and anything else gets a thread that nobody waits for.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::oneshot;
use tokio_util::io::SyncIoBridge;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;
type Outcome = oneshot::Receiver<io::Result<()>>;

pub(crate) struct Stdio {
    pub(crate) input: Input,
    pub(crate) output: Output,
    /// How the threads ended, where there are any.
    read: Option<Outcome>,
    written: Option<Outcome>,
    #[cfg(unix)]
    _modes: polled::Modes,
}

impl Stdio {
    pub(crate) fn open() -> io::Result<Self> {
        #[cfg(unix)]
        let (input, output, _modes) = polled::open()?;
        #[cfg(not(unix))]
        let (input, output) = (None, None);
        let (input, read) = input.map_or_else(reading_thread, |input| Ok((input, None)))?;
        let (output, written) = output.map_or_else(writing_thread, |output| Ok((output, None)))?;
        Ok(Self {
            input,
            output,
            read,
            written,
            #[cfg(unix)]
            _modes,
        })
    }

    /// Waits until all output has left the process.
    pub(crate) async fn finish(self) -> io::Result<()> {
        drop(self.output);
        if let Some(written) = self.written {
            written.await.unwrap_or(Ok(()))?;
        }
        let read = self.read.and_then(|mut read| read.try_recv().ok());
        read.unwrap_or(Ok(()))
    }
}

fn reading_thread() -> io::Result<(Input, Option<Outcome>)> {
    let (stream, outcome) = bridge("mcp-stdin", |stream| io::copy(&mut io::stdin(), stream))?;
    Ok((Box::new(stream), Some(outcome)))
}

/// Stdout is flushed at each line break, and so after each message.
fn writing_thread() -> io::Result<(Output, Option<Outcome>)> {
    let (stream, outcome) = bridge("mcp-stdout", |stream| io::copy(stream, &mut io::stdout()))?;
    Ok((Box::new(stream), Some(outcome)))
}

/// Runs `copy` on a thread with one end of an in-memory stream, and gives the other end.
fn bridge(
    name: &str,
    copy: fn(&mut SyncIoBridge<DuplexStream>) -> io::Result<u64>,
) -> io::Result<(DuplexStream, Outcome)> {
    let ((ours, theirs), (tell, outcome)) = (tokio::io::duplex(64 << 10), oneshot::channel());
    let mut theirs = SyncIoBridge::new(theirs);
    // The outcome is there by the time that the stream is seen to end.
    let run = move || tell.send(copy(&mut theirs).map(drop));
    std::thread::Builder::new().name(name.into()).spawn(run)?;
    Ok((ours, outcome))
}

#[cfg(unix)]
mod polled {
    use std::io;
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
    use tokio::net::UnixStream;
    use tokio::net::unix::pipe;

    use super::{Input, Output};

    /// Makes descriptors block again at the end. The mode is shared with every process that has
    /// them, such as the next command of a shell script.
    #[derive(Default)]
    pub(super) struct Modes(Vec<(OwnedFd, OFlags)>);

    enum Pollable {
        Pipe(OwnedFd),
        Socket(UnixStream),
    }

    pub(super) fn open() -> io::Result<(Option<Input>, Option<Output>, Modes)> {
        let mut modes = Modes::default();
        let input = match modes.unblock(io::stdin().as_fd())? {
            Some(Pollable::Pipe(fd)) => Some(Box::new(pipe::Receiver::from_owned_fd(fd)?) as Input),
            Some(Pollable::Socket(socket)) => Some(Box::new(socket) as Input),
            None => None,
        };
        let output = match modes.unblock(io::stdout().as_fd())? {
            Some(Pollable::Pipe(fd)) => Some(Box::new(pipe::Sender::from_owned_fd(fd)?) as Output),
            Some(Pollable::Socket(socket)) => Some(Box::new(socket) as Output),
            None => None,
        };
        Ok((input, output, modes))
    }

    impl Modes {
        fn unblock(&mut self, fd: BorrowedFd<'_>) -> io::Result<Option<Pollable>> {
            let file = fstat(fd)?;
            let kind = FileType::from_raw_mode(file.st_mode);
            // After `2>&1` the mode is stderr's too, where a write that cannot block would fail.
            let is_stderr = fstat(io::stderr())
                .is_ok_and(|stderr| (stderr.st_dev, stderr.st_ino) == (file.st_dev, file.st_ino));
            if is_stderr || !matches!(kind, FileType::Fifo | FileType::Socket) {
                return Ok(None);
            }
            let flags = fcntl_getfl(fd)?;
            self.0.push((fd.try_clone_to_owned()?, flags));
            fcntl_setfl(fd, flags | OFlags::NONBLOCK)?;
            let fd = fd.try_clone_to_owned()?;
            Ok(Some(match kind {
                FileType::Fifo => Pollable::Pipe(fd),
                _ => Pollable::Socket(UnixStream::from_std(fd.into())?),
            }))
        }
    }

    impl Drop for Modes {
        fn drop(&mut self) {
            // In reverse, since stdin and stdout may be one socket.
            for (fd, flags) in self.0.iter().rev() {
                let _ = fcntl_setfl(fd, *flags);
            }
        }
    }
}
