//! The third stage's input: a file's points again, in order, with their labels.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader};

use crate::error::Result;
use crate::gather::Setting;
use crate::ledger::{LabelQueue, RowLabels};
use crate::lens::Lens;
use crate::options::Stage;
use crate::source::next_part;

/// A file whose labels may still be on their way.
pub(crate) struct Labelled<'a> {
    pub(crate) setting: &'a Setting<'a>,
    pub(crate) file: usize,
    pub(crate) lens: Lens,
    pub(crate) held: Option<VecDeque<Cloud<'static>>>,
    pub(crate) queue: LabelQueue,
    /// The first stage may wait for this to be dropped.
    pub(crate) _presence: Sender<()>,
}

/// Some consecutive points of a file.
pub(crate) struct Part {
    pub(crate) cloud: Cloud<'static>,
    pub(crate) labels: RowLabels,
    /// Whether no points follow, and no other part.
    pub(crate) is_last: bool,
}

impl Labelled<'_> {
    /// Hands `take` each part in turn. With `only`, the parts may lack all other attributes.
    pub(crate) fn for_each(
        mut self,
        only: Option<&[&str]>,
        exec: &dyn Executor,
        mut take: impl FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        let Setting { files, read, observer, .. } = self.setting;
        let path = &files[self.file];
        let mut reader: Option<Reader> = None;
        if self.held.is_none() {
            let reader = reader.insert(strewn_io::open(path, read, exec)?);
            only.into_iter().for_each(|names| reader.narrow(names));
        }
        let (total, mut unlabelled) = (self.queue.left, 0);
        loop {
            let cloud = match &mut reader {
                Some(reader) => next_part(reader, exec)?,
                None => self.held.as_mut().and_then(VecDeque::pop_front),
            };
            let Some(cloud) = cloud else { break };
            let labels = self.queue.take(cloud.len())?;
            if labels.classes.contains(&None) {
                unlabelled += count_unlabelled(&labels.classes, &self.lens.hidden(&cloud)?);
            }
            let is_last = self.held.as_ref().is_some_and(VecDeque::is_empty);
            observer.report(Stage::Writing, self.file, total - self.queue.left, total)?;
            take(Part { cloud, labels, is_last })?;
        }
        self.queue.expect(self.queue.left == 0)?;
        unlabelled_note(unlabelled).into_iter().for_each(|note| observer.warn(path, &note));
        Ok(())
    }
}

/// The points that have no label although they were not hidden.
fn count_unlabelled(classes: &[Option<u16>], hidden: &[bool]) -> usize {
    classes.iter().zip(hidden).filter(|(class, hidden)| class.is_none() && !**hidden).count()
}

fn unlabelled_note(count: usize) -> Option<String> {
    let cause = "have a position, a feature or a score that is NaN, infinite or marked as no data";
    (count > 0).then(|| format!("{count} points {cause}, and are left unlabelled"))
}
