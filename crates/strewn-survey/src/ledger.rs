//! Labels on their way from the network, which makes them by place, to a writer, which needs them
//! by row.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use strewn::memory;

use crate::bins::Page;
use crate::error::{Error, Result, ensure};
use crate::scratch::{Extent, Scratch};

const BYTES_IN_MEMORY: usize = 8 << 20;

/// A row within its page, its class, and the bits of its confidence.
type Entry = [u16; 4];

/// A page whose labels are all known.
#[derive(Default)]
struct Finished {
    rows: usize,
    entries: Vec<Extent>,
}

/// The network's end. It passes on each page once that and all before it are complete.
pub(crate) struct Ledger {
    scratch: Arc<Scratch>,
    /// Each page, and how many of its points the network has yet to see.
    pages: Vec<(Finished, usize)>,
    sent: usize,
    sender: Sender<Result<Finished>>,
}

/// The writer's end.
pub(crate) struct LabelQueue {
    scratch: Arc<Scratch>,
    receiver: Receiver<Result<Finished>>,
    /// The rows that have not been taken.
    pub(crate) left: usize,
}

/// The labels of some consecutive rows.
#[derive(Debug, Default)]
pub(crate) struct RowLabels {
    /// Each point's place among the task's classes.
    pub(crate) classes: Vec<Option<u16>>,
    /// Zero where there is no class.
    pub(crate) confidences: Vec<f32>,
}

pub(crate) fn open(pages: &[Page]) -> (Ledger, LabelQueue) {
    let (scratch, (sender, receiver)) = (Arc::new(Scratch::new(BYTES_IN_MEMORY)), channel());
    let left = pages.iter().map(|page| page.rows).sum();
    let unseen = |page: &Page| (Finished { rows: page.rows, entries: Vec::new() }, page.binned);
    let pages = pages.iter().map(unseen).collect();
    let queue = LabelQueue { scratch: Arc::clone(&scratch), receiver, left };
    (Ledger { scratch, pages, sent: 0, sender }, queue)
}

impl Ledger {
    /// Enters points of a page that the network has seen: each one's row, class and confidence.
    pub(crate) fn enter(
        &mut self,
        page: usize,
        points: impl Iterator<Item = (u16, Option<u16>, f32)>,
    ) -> Result<()> {
        let ((finished, unseen), mut entries) = (&mut self.pages[page], Vec::<Entry>::new());
        for (row, class, confidence) in points {
            let [low, high] = bytemuck::cast(confidence);
            entries.extend(class.map(|class| [row, class, low, high]));
            *unseen -= 1;
        }
        if !entries.is_empty() {
            finished.entries.push(self.scratch.append(bytemuck::cast_slice(&entries))?);
        }
        Ok(())
    }

    /// Passes on what is complete. False if the writer has given up, so that no more is needed.
    pub(crate) fn flush(&mut self) -> bool {
        while let Some((finished, 0)) = self.pages.get_mut(self.sent) {
            if self.sender.send(Ok(std::mem::take(finished))).is_err() {
                return false;
            }
            self.sent += 1;
        }
        true
    }

    /// Hands the writer the reason why no more labels will come.
    pub(crate) fn fail(self, error: Error) {
        // A writer that has gone has an error of its own to report.
        let _ = self.sender.send(Err(error));
    }
}

impl LabelQueue {
    /// Waits for the labels of the next part of the file, which was binned in the same parts.
    pub(crate) fn take(&mut self, rows: usize) -> Result<RowLabels> {
        let mut labels = RowLabels { classes: Vec::new(), confidences: memory::zeros(rows)? };
        memory::reserve(&mut labels.classes, rows)?;
        self.expect(rows <= self.left)?;
        self.left -= rows;
        while labels.classes.len() < rows {
            let Finished { rows: more, entries } =
                self.receiver.recv().map_err(|_| Error::STOPPED)??;
            let start = labels.classes.len();
            self.expect(start + more <= rows)?;
            labels.classes.resize(start + more, None);
            for entry in self.scratch.read(&entries)?.chunks_exact(size_of::<Entry>()) {
                let [row, class, low, high]: Entry = bytemuck::pod_read_unaligned(entry);
                labels.classes[start + usize::from(row)] = Some(class);
                labels.confidences[start + usize::from(row)] = bytemuck::cast([low, high]);
            }
        }
        Ok(labels)
    }

    pub(crate) fn expect(&self, is_as_before: bool) -> Result<()> {
        ensure!(is_as_before, "it changed while it was being labelled");
        Ok(())
    }
}
