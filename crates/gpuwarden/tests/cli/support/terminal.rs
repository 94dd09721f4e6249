//! A command on a pseudo-terminal, and the screen that a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::wait_until;

/// Its command is killed when it is dropped.
pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    /// The command's side. Holding it keeps the terminal's modes readable after the command ends.
    line: File,
    display: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub(crate) fn start(command: &Command, columns: u16, lines: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&keyboard).unwrap();
        let line = File::from(pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap());
        let size = Winsize { ws_row: lines, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&keyboard, size).unwrap();
        // Without `setsid`, the command would ask the terminal of whoever runs the tests for its size.
        let child = Command::new("setsid")
            .arg("--ctty")
            .arg(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(line.try_clone().unwrap())
            .stdout(line.try_clone().unwrap())
            .stderr(line.try_clone().unwrap())
            .spawn()
            .unwrap();
        let display = Arc::new(Mutex::new(vt100::Parser::new(lines, columns, 0)));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&display));
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { child, keyboard, line, display }
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) {
        wait_until(text, || self.screen().contents().contains(text));
    }

    pub(crate) fn screen(&self) -> vt100::Screen {
        self.display.lock().unwrap().screen().clone()
    }

    /// Whether it echoes and edits lines, as a shell expects.
    pub(crate) fn is_cooked(&self) -> bool {
        let modes = termios::tcgetattr(&self.line).unwrap().local_modes;
        modes.contains(LocalModes::ECHO | LocalModes::ICANON)
    }

    /// Waits until the command has ended and all that it wrote is shown, and gives its status.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> Option<i32> {
        wait_until("the command to end", || self.child.try_wait().unwrap().is_some());
        self.line.write_all(b"prompt$").unwrap();
        self.wait_for("prompt$");
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Both are harmless once it has ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
