//! How long work reports, and is stopped.

use std::ops::ControlFlow;

use crate::error::{Error, Result};

/// Is called between the steps of long work, on the caller's thread, with the share that is done.
/// If it breaks, the work ends with [`Error::Stopped`].
pub type Progress<'a> = dyn FnMut(f64) -> ControlFlow<()> + 'a;

pub(crate) fn report(progress: &mut Progress<'_>, share: f64) -> Result<()> {
    if progress(share).is_break() { Err(Error::Stopped) } else { Ok(()) }
}

/// A [`Progress`] that shows nothing and never stops the work.
pub fn no_progress(_: f64) -> ControlFlow<()> {
    ControlFlow::Continue(())
}
