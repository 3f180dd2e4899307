//! Compares labels with the classes that files already have.

use strewn::exec::Executor;
use strewn_io::Reader;
use strewn_model::Task;

use super::confusion::Confusion;
use super::parts::{Output, Part, Parts};
use crate::error::{Result, ensure};
use crate::inputs::{CLASSIFICATION, column};
use crate::points::{LABEL, as_code};

/// Scores each file.
pub(crate) struct Scorer {
    classes: usize,
    /// The place among the classes of each code.
    places: Vec<Option<u16>>,
}

impl Scorer {
    pub(crate) fn new(task: &Task) -> Self {
        let mut places = vec![None; usize::from(u16::MAX) + 1];
        for code in task.classes.iter().flat_map(|class| class.codes()) {
            places[usize::from(code)] = task.class_of(code);
        }
        Self { classes: task.classes.len(), places }
    }

    fn place(&self, code: f64) -> Option<usize> {
        self.places[usize::from(as_code(code)?)].map(usize::from)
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
                if let Some((truth, label)) = self.place(codes.get(row)).zip(self.place(label)) {
                    confusion.add(truth, label);
                }
            }
            Ok(())
        })?;
        Ok((confusion, rows))
    }
}
