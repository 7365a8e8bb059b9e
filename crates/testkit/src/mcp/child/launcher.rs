//! Finds a program that runs the server.
//!
//! Cargo builds no dependency's binaries, so the one executable that a test can count on is its
//! own. The test harness greets on stdout, though. `sh` therefore parks the real stdout on
//! descriptor 3 and replaces itself with the test binary, whose entry point picks it up from there.

use std::{
    env,
    fs::File,
    io, iter,
    path::{Path, PathBuf},
    process::Stdio,
};

use super::entry::{Output, run};

/// Among the harness's name filters, where the server's own arguments begin.
const MARKER: &str = "--toolrack-mock-server";
const PARK_STDOUT: &str = r#"unset PWD; exec "$0" "$@" 3>&1 >/dev/null"#;

/// Defines a [`Launcher`](crate::mcp::Launcher) constant that runs the mock server from the
/// current test binary. Write it once, in any module of that binary.
///
/// Nothing else has to be built, so it works however cargo was called. It adds one ignored test,
/// which is the child's entry point. It needs Unix, for `/bin/sh`, and the standard test harness.
///
/// ```no_run
/// use toolrack_testkit::mcp::MockServer;
///
/// toolrack_testkit::mock_launcher!(LAUNCHER);
///
/// let mock = MockServer::new().program(&LAUNCHER)?;
/// println!("spawn {} with {:?}", mock.program(), mock.args());
/// # Ok::<(), std::io::Error>(())
/// ```
#[macro_export]
macro_rules! mock_launcher {
    ($name:ident) => {
        pub(crate) const $name: $crate::mcp::Launcher =
            $crate::mcp::Launcher::__test_binary(::core::module_path!());

        #[test]
        #[ignore = "not a test: the entry point of mock servers"]
        fn toolrack_mock_server() {
            $crate::mcp::Launcher::__enter();
        }
    };
}

/// The executable behind a [`MockProgram`](super::MockProgram): the current test binary, through
/// [`mock_launcher!`](crate::mock_launcher), or one that you name.
#[derive(Clone, Debug)]
pub struct Launcher(Executable);

#[derive(Clone, Debug)]
enum Executable {
    Binary(PathBuf),
    TestBinary { module: &'static str },
}

impl Launcher {
    /// Runs `toolrack-mock-server`, or any program whose `main` calls
    /// [`mock_server_main`](super::mock_server_main).
    pub fn binary(path: impl Into<PathBuf>) -> Self {
        Self(Executable::Binary(path.into()))
    }

    #[doc(hidden)]
    pub const fn __test_binary(module: &'static str) -> Self {
        Self(Executable::TestBinary { module })
    }

    /// Returns at once if the harness was merely asked to run its ignored tests.
    #[doc(hidden)]
    pub fn __enter() {
        let mut args = env::args_os()
            .skip_while(|arg| arg != MARKER)
            .skip(1)
            .peekable();
        if args.peek().is_some() {
            run(
                iter::once("toolrack-mock-server".into()).chain(args),
                parked_stdout,
            );
        }
    }

    /// The program, and the arguments that precede the server's own.
    pub(super) fn command(&self) -> io::Result<(String, Vec<String>)> {
        let module = match &self.0 {
            Executable::Binary(path) => return Ok((utf8(path)?, Vec::new())),
            Executable::TestBinary { module } if cfg!(unix) => module,
            Executable::TestBinary { .. } => {
                return Err(io::Error::new(
                    io::ErrorKind::Unsupported,
                    "`mock_launcher!` needs Unix; use `Launcher::binary` with toolrack-mock-server",
                ));
            }
        };
        let path: Vec<_> = module
            .split("::")
            .skip(1)
            .chain(["toolrack_mock_server"])
            .collect();
        let (test, binary) = (path.join("::"), utf8(&env::current_exe()?)?);
        let args = [
            "-c",
            PARK_STDOUT,
            &binary,
            "--ignored",
            "--nocapture",
            "--exact",
            &test,
            "--",
            MARKER,
        ];
        Ok(("/bin/sh".into(), args.map(String::from).into()))
    }
}

pub(super) fn utf8(path: &Path) -> io::Result<String> {
    path.to_str().map(String::from).ok_or_else(|| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{} is not UTF-8", path.display()),
        )
    })
}

fn parked_stdout() -> io::Result<Output> {
    if let Ok(file) = File::options().append(true).open("/dev/fd/3") {
        return Ok(Box::new(tokio::fs::File::from_std(file)));
    }
    // Linux cannot reopen a socket, which is what a Node parent hands over.
    let mut relay = tokio::process::Command::new("/bin/sh")
        .args(["-c", "exec /bin/cat >&3"])
        .stdin(Stdio::piped())
        .spawn()?;
    Ok(Box::new(relay.stdin.take().ok_or_else(|| {
        io::Error::other("the relay has no stdin")
    })?))
}
