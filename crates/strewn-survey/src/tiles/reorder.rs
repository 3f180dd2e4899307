//! Results on their way from the stages, which make them by place, to an output, which needs them
//! by row.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use strewn::exec::{self, Executor};

use super::block::Block;
use super::scratch::{Extent, Scratch};
use super::tile::Tile;
use crate::error::{Error, Result, ensure};
use crate::points::{Attributes, collect};

const BYTES_IN_MEMORY: usize = 8 << 20;

/// The results for one page of a file.
#[derive(Default)]
struct Page {
    rows: usize,
    /// How many of its points have yet to go through the stages.
    missing: usize,
    /// Each holds one row number for each point, and then the values of each attribute.
    entries: Vec<Extent>,
}

/// A page, or `None` once all stages are content with the file.
type Message = Result<Option<Page>>;

/// The stages' end. It passes on each page once that and all before it are complete.
pub(crate) struct ReorderBuffer {
    names: Vec<String>,
    scratch: Arc<Scratch>,
    pages: Vec<Page>,
    sent: usize,
    sender: Sender<Message>,
}

/// The output's end.
pub(crate) struct Queue {
    names: Vec<String>,
    scratch: Arc<Scratch>,
    receiver: Receiver<Message>,
    /// The rows of the file, and those that have been taken.
    pub(crate) rows: usize,
    pub(crate) taken: usize,
    is_complete: bool,
}

impl ReorderBuffer {
    /// Both ends, for the attributes with these names.
    pub(crate) fn open(tile: &Tile, names: &[String]) -> (Self, Queue) {
        let scratch = Arc::new(Scratch::new(BYTES_IN_MEMORY));
        let (sender, receiver) = channel();
        let pages = tile.bins.pages.iter();
        let pages = Vec::from_iter(pages.map(|page| Page {
            rows: page.rows,
            missing: page.binned,
            entries: Vec::new(),
        }));
        let queue = Queue {
            names: names.to_vec(),
            scratch: Arc::clone(&scratch),
            receiver,
            rows: pages.iter().map(|page| page.rows).sum(),
            taken: 0,
            is_complete: false,
        };
        (Self { names: names.to_vec(), scratch, pages, sent: 0, sender }, queue)
    }

    /// Takes the results for a block's own points.
    pub(crate) fn add(&mut self, block: &Block, exec: &dyn Executor) -> Result<()> {
        let mut columns = Vec::new();
        for name in &self.names {
            let values = block.points.attributes.get(name).map_or(&[][..], Vec::as_slice);
            ensure!(values.len() == block.is_core.len(), "no stage gave each point a '{name}'");
            columns.push(values);
        }
        let Self { names, scratch, .. } = &*self;
        let entries = exec::try_map(exec, block.pages.len(), |number| {
            let own = &block.pages[number];
            let core = || (own.start..).zip(&own.rows).filter(|(at, _)| block.is_core[*at]);
            let count = core().count();
            let mut entry = Vec::new();
            strewn::memory::reserve(&mut entry, count * entry_bytes(names))?;
            core().for_each(|(_, row)| entry.extend(row.to_ne_bytes()));
            for values in &columns {
                core().for_each(|(at, _)| entry.extend(values[at].to_ne_bytes()));
            }
            Ok::<_, Error>((own.page, count, scratch.append(&entry)?))
        })?;
        for (page, count, extent) in entries.into_iter().filter(|entry| entry.1 > 0) {
            self.pages[page].missing -= count;
            self.pages[page].entries.push(extent);
        }
        Ok(())
    }

    /// Passes on what is complete. False if the output has given up, so that no more is needed.
    pub(crate) fn flush(&mut self) -> bool {
        while let Some(page) = self.pages.get_mut(self.sent).filter(|page| page.missing == 0) {
            if self.sender.send(Ok(Some(std::mem::take(page)))).is_err() {
                return false;
            }
            self.sent += 1;
        }
        true
    }

    /// Tells the output that the file is done, or why it is not.
    pub(crate) fn close(mut self, outcome: Result<()>) {
        self.flush();
        // An output that has gone has an error of its own to report.
        let _ = self.sender.send(outcome.map(|()| None));
    }
}

fn entry_bytes(names: &[String]) -> usize {
    size_of::<u16>() + names.len() * size_of::<f64>()
}

impl Queue {
    /// Waits for the results of the next part of the file, which was binned in the same parts. The
    /// last part comes only once no stage can refuse the file any more.
    pub(crate) fn take(&mut self, rows: usize) -> Result<Attributes> {
        let absent = |_| collect(std::iter::repeat_n(f64::NAN, rows));
        let mut columns = self.names.iter().map(absent).collect::<Result<Vec<_>>>()?;
        let mut start = 0;
        while start < rows {
            let page = self.receive()?.filter(|page| start + page.rows <= rows);
            let page = page.ok_or_else(Self::changed)?;
            for &extent in &page.entries {
                let entry = self.scratch.read(&[extent])?;
                let count = entry.len() / entry_bytes(&self.names);
                let (numbers, values) = entry.split_at(count * size_of::<u16>());
                for (column, values) in columns.iter_mut().zip(values.as_chunks().0.chunks(count)) {
                    for (&row, &value) in numbers.as_chunks().0.iter().zip(values) {
                        column[start + usize::from(u16::from_ne_bytes(row))] =
                            f64::from_ne_bytes(value);
                    }
                }
            }
            start += page.rows;
        }
        self.taken += rows;
        if self.taken == self.rows {
            self.receive()?;
        }
        Ok(self.names.iter().cloned().zip(columns).collect())
    }

    /// Refuses a file that had fewer points when it was read again.
    pub(crate) fn finish(&self) -> Result<()> {
        self.is_complete.then_some(()).ok_or_else(Self::changed)
    }

    fn receive(&mut self) -> Result<Option<Page>> {
        if self.is_complete {
            return Ok(None);
        }
        let page = self.receiver.recv().map_err(|_| Error::STOPPED)??;
        self.is_complete = page.is_none();
        Ok(page)
    }

    fn changed() -> Error {
        Error::Input("it changed while it was being labelled".into())
    }
}
