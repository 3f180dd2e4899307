//! Compares labels with the classes that files already have.

use strewn::exec::Executor;
use strewn_io::Reader;
use strewn_model::Task;

use super::classes::ClassTable;
use super::confusion::Confusion;
use super::parts::{Output, Part, Parts};
use crate::error::{Result, ensure};
use crate::inputs::{CLASSIFICATION, column};
use crate::points::LABEL;

/// Scores each file.
pub(crate) struct Scorer {
    classes: usize,
    table: ClassTable,
}

impl Scorer {
    pub(crate) fn new(task: &Task) -> Self {
        Self { classes: task.classes.len(), table: ClassTable::new(task) }
    }
}

impl Output for Scorer {
    /// A file's confusion, and its number of points.
    type Done = (Confusion, u64);

    fn reads(&self) -> Vec<String> {
        vec![LABEL.into()]
    }

    fn check(&self, _: usize, reader: &Reader) -> Result<()> {
        let has_truth = column(&reader.schema(), CLASSIFICATION).is_some();
        ensure!(has_truth, "it has no classification to compare the labels with");
        Ok(())
    }

    fn write(&self, parts: Parts<'_>, exec: &dyn Executor) -> Result<Self::Done> {
        let mut confusion = Confusion::new(self.classes);
        let rows = parts.rows() as u64;
        parts.for_each(Some(&[CLASSIFICATION]), exec, |Part { cloud, added, .. }| {
            let Some(codes) = column(&cloud, CLASSIFICATION) else { return Ok(()) };
            for (row, &label) in added[LABEL].iter().enumerate() {
                if let Some((truth, label)) =
                    self.table.place(codes.get(row)).zip(self.table.place(label))
                {
                    confusion.add(truth, label);
                }
            }
            Ok(())
        })?;
        Ok((confusion, rows))
    }
}
