//! The command on a pseudo-terminal.

use std::fs::File;
use std::io::Read;

use nix::pty::{Winsize, openpty};
use tokio::process::Child;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::project::{Project, in_time};

pub(crate) struct Terminal {
    pub(crate) child: Child,
    pub(crate) keyboard: File,
    output: UnboundedReceiver<u8>,
    screen: Vec<u8>,
}

impl Terminal {
    pub(crate) fn open(project: &Project, args: &[&str], columns: u16, no_color: &str) -> Self {
        let size = Winsize {
            ws_row: 24,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        let mut command = project.command(args);
        command.env("TERM", "xterm").env("NO_COLOR", no_color);
        let child = command
            .stdin(side())
            .stdout(side())
            .stderr(side())
            .spawn()
            .unwrap();

        let keyboard = File::from(pty.master);
        let display = std::io::BufReader::new(keyboard.try_clone().unwrap());
        let (sender, output) = unbounded_channel();
        std::thread::spawn(move || {
            display
                .bytes()
                .map_while(Result::ok)
                .try_for_each(|b| sender.send(b))
        });
        Self {
            child,
            keyboard,
            output,
            screen: Vec::new(),
        }
    }

    pub(crate) async fn wait_for(&mut self, text: &str) {
        while !self.screen.ends_with(text.as_bytes()) {
            let byte = in_time(self.output.recv()).await;
            let shown = || String::from_utf8_lossy(&self.screen).into_owned();
            self.screen
                .push(byte.unwrap_or_else(|| panic!("no {text:?} in {}", shown())));
        }
    }

    /// The exit status, and what is left on the screen.
    pub(crate) async fn finish(mut self) -> (i32, String) {
        while let Some(byte) = in_time(self.output.recv()).await {
            self.screen.push(byte);
        }
        let status = in_time(self.child.wait()).await.unwrap().code().unwrap();
        let written = String::from_utf8(self.screen).unwrap();
        let written = written.replace("\r\n", "\n");
        let lines = written.split_inclusive('\n');
        let left = lines.filter_map(|line| line.rsplit("\r\x1b[2K").next());
        (status, left.collect())
    }
}
