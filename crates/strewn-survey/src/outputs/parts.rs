//! What an output has to provide, and what it gets: a file's points again, with their results.

use std::sync::mpsc::Sender;

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader};

use crate::error::Result;
use crate::inputs::{PointFilter, Survey};
use crate::observer::Phase;
use crate::points::Attributes;
use crate::tiles::{Again, Queue};

/// Turns one file at a time, with the attributes that stages gave it, into a result.
pub trait Output: Sync {
    /// What it says of a file that is done.
    type Done;

    /// The attributes that it takes from the stages.
    fn reads(&self) -> Vec<String>;

    /// Is called when the input with this number has been opened, before any work on it. If it
    /// [prepares a rewrite](Reader::prepare_rewrite), the file is decoded only once.
    ///
    /// # Errors
    /// To refuse the file.
    fn check(&self, _file: usize, _reader: &mut Reader) -> Result<()> {
        Ok(())
    }

    /// Takes a file, while the stages are still at work on it.
    ///
    /// # Errors
    /// If the file fails, which stops no other.
    fn write(&self, parts: Parts<'_>, exec: &dyn Executor) -> Result<Self::Done>;
}

/// A file whose results may still be on their way.
pub struct Parts<'a> {
    /// All inputs.
    pub survey: &'a Survey<'a>,
    /// The file's number among them.
    pub file: usize,
    pub(crate) filter: PointFilter,
    pub(crate) again: Again,
    pub(crate) queue: Queue,
    /// The reading thread may wait for this to be dropped.
    pub(crate) _alive: Sender<()>,
}

/// Some consecutive points of a file.
#[non_exhaustive]
pub struct Part {
    /// The points as the file holds them.
    pub cloud: Cloud<'static>,
    /// The attributes that the output reads, in the stages' unit. They are NaN at hidden points.
    pub added: Attributes,
    /// Whether this is the whole file, so that no other part comes before or after.
    pub is_whole: bool,
}

impl Parts<'_> {
    /// The number of points in the file.
    pub fn rows(&self) -> usize {
        self.queue.rows
    }

    /// Hands `take` each part in turn. With `only`, the parts may lack all other attributes.
    ///
    /// # Errors
    /// If the file cannot be read, a stage refuses it, or `take` fails.
    pub fn for_each(
        mut self,
        only: Option<&[&str]>,
        exec: &dyn Executor,
        mut take: impl FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        if let Again::Reopened = self.again {
            let mut source = self.survey.open(self.file, exec)?;
            only.into_iter().for_each(|names| source.reader.narrow(names));
            self.again = Again::Rewound(Box::new(source));
        }
        let is_whole = matches!(&self.again, Again::Held(parts) if parts.len() == 1);
        loop {
            let cloud = match &mut self.again {
                Again::Held(parts) => parts.pop_front(),
                Again::Rewound(source) => source.next(exec)?,
                Again::Reopened => None,
            };
            let Some(cloud) = cloud else { return self.queue.finish() };
            let added = self.queue.take(cloud.len())?;
            let share = self.queue.taken as f64 / self.rows().max(1) as f64;
            self.survey.observer.report(Phase::Writing, self.file, share)?;
            take(Part { cloud, added, is_whole })?;
        }
    }
}
