//! The standalone `strewn` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    // A file-size limit then fails the write, which is cleaned up, and does not end the process.
    #[cfg(unix)]
    // SAFETY: no handler is installed, and no other thread exists yet.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    strewn_cli::run(std::env::args_os(), None, None).into()
}
