//! Input that needs no Enter, or that must not be shown.

use std::io::{self, Read};

use tokio::sync::mpsc;

/// Changes how the terminal takes input, until it is dropped. Ctrl-C still works.
pub(crate) struct InputMode {
    #[cfg(unix)]
    before: Option<rustix::termios::Termios>,
}

impl InputMode {
    /// Nothing that is typed is shown. Unless it is read `by_lines`, each key comes at once.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(crate) fn silent(by_lines: bool) -> Self {
        Self {
            #[cfg(unix)]
            before: {
                use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
                tcgetattr(io::stdin()).ok().inspect(|before| {
                    let mut silent = before.clone();
                    silent.local_modes.remove(LocalModes::ECHO);
                    silent.local_modes.set(LocalModes::ICANON, by_lines);
                    let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &silent);
                })
            },
        }
    }
}

#[cfg(unix)]
impl Drop for InputMode {
    fn drop(&mut self) {
        use rustix::termios::{OptionalActions, tcsetattr};
        if let Some(before) = &self.before {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, before);
        }
    }
}

/// The keys that are pressed at the terminal.
pub(crate) struct Keys {
    pressed: mpsc::Receiver<u8>,
    _mode: InputMode,
}

impl Keys {
    pub(crate) fn open() -> io::Result<Self> {
        let (_mode, (sender, pressed)) = (InputMode::silent(false), mpsc::channel(64));
        std::thread::Builder::new().spawn(move || {
            let keys = io::stdin().lock().bytes().map_while(Result::ok);
            keys.for_each(|key| _ = sender.try_send(key));
        })?;
        Ok(Self { pressed, _mode })
    }

    /// What was pressed before a question is no answer to it.
    pub(crate) fn forget(&mut self) {
        while self.pressed.try_recv().is_ok() {}
    }

    /// `None` once the terminal has closed.
    pub(crate) async fn next(&mut self) -> Option<u8> {
        self.pressed.recv().await
    }
}
