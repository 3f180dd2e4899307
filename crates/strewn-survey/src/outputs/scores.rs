//! Compares labels with the classes that files already have.

use strewn::exec::Executor;
use strewn_io::Reader;
use strewn_model::Task;

use super::classes::ClassTable;
use super::confusion::Confusion;
use super::parts::{Output, Part, Parts};
use crate::error::{Result, ensure};
use crate::inputs::column;
use crate::points::{LABEL, REPEATED};

/// Scores each file.
pub(crate) struct Scorer<'a> {
    /// The attribute that holds the true classes.
    truth: &'a str,
    classes: usize,
    table: ClassTable,
}

impl<'a> Scorer<'a> {
    pub(crate) fn new(task: &Task, truth: &'a str) -> Self {
        Self { truth, classes: task.classes.len(), table: ClassTable::new(task) }
    }
}

impl Output for Scorer<'_> {
    /// A file's confusion, and its number of points that no earlier file holds.
    type Done = (Confusion, u64);

    fn reads(&self) -> Vec<String> {
        vec![LABEL.into(), REPEATED.into()]
    }

    fn check(&self, _: usize, reader: &mut Reader) -> Result<()> {
        let has_truth = column(&reader.schema(), self.truth).is_some();
        ensure!(has_truth, "it has no {} to compare the labels with", self.truth);
        Ok(())
    }

    fn write(&self, parts: Parts<'_>, exec: &dyn Executor) -> Result<Self::Done> {
        let mut confusion = Confusion::new(self.classes);
        let mut rows = parts.rows() as u64;
        parts.for_each(Some(&[self.truth]), exec, |Part { cloud, added, .. }| {
            let Some(codes) = column(&cloud, self.truth) else { return Ok(()) };
            for (row, (&label, &repeated)) in added[LABEL].iter().zip(&added[REPEATED]).enumerate()
            {
                if repeated == 1.0 {
                    rows -= 1;
                } else if let Some(label) = self.table.place(label) {
                    confusion.add(self.table.place(codes.get(row)), label);
                }
            }
            Ok(())
        })?;
        Ok((confusion, rows))
    }
}
