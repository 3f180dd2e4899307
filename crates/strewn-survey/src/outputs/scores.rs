//! Compares labels with the classes that files already have.

use strewn::exec::Executor;
use strewn_io::Reader;
use strewn_model::Task;

use super::classes::ClassTable;
use super::confusion::Confusion;
use super::ground::GroundTally;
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
    /// An empty one.
    ground: Option<GroundTally>,
}

/// How one file's labels compare.
pub(crate) struct Scored {
    pub(crate) confusion: Confusion,
    pub(crate) ground: Option<GroundTally>,
    /// Its number of points that no earlier file holds.
    pub(crate) rows: u64,
}

impl<'a> Scorer<'a> {
    pub(crate) fn new(task: &Task, truth: &'a str) -> Self {
        Self {
            truth,
            classes: task.classes.len(),
            table: ClassTable::new(task),
            ground: GroundTally::new(&task.classes),
        }
    }
}

impl Output for Scorer<'_> {
    type Done = Scored;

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
        let mut ground = self.ground.clone();
        let mut rows = parts.rows() as u64;
        let filter = parts.filter.clone();
        let metres = parts.survey.options.metres.unwrap_or(1.0);
        parts.for_each(Some(&[self.truth]), exec, |Part { cloud, added, .. }| {
            let Some(codes) = column(&cloud, self.truth) else { return Ok(()) };
            for (row, (&label, &repeated)) in added[LABEL].iter().zip(&added[REPEATED]).enumerate()
            {
                if repeated == 1.0 {
                    rows -= 1;
                } else if let Some(class) = self.table.place(label) {
                    confusion.add(self.table.place(codes.get(row)), class);
                    if let Some(ground) = &mut ground {
                        let position = filter.convert(cloud.positions()[row]);
                        ground.add(position.map(|at| at * metres), codes.get(row), label);
                    }
                }
            }
            Ok(())
        })?;
        Ok(Scored { confusion, ground, rows })
    }
}
