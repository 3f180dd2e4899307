//! Writes each file's points again, with their labels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use strewn::DType;
use strewn::exec::Executor;
use strewn_io::{Attribute, Cloud, Reader, Report, WriteOptions};
use strewn_model::Task;

use super::classes::{Changes, ClassTable};
use super::parts::{Output, Part, Parts};
use super::records::Records;
use crate::error::{Result, ensure};
use crate::inputs::{Survey, column};
use crate::points::{CONFIDENCE, LABEL, as_code, is_among, is_finite};

/// What is written, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct OutputOptions {
    /// A file for a single input, or else a folder, in which each output has its input's name.
    pub output: PathBuf,
    /// How the outputs are written.
    pub write: WriteOptions,
    /// Which classes may change in them, and where the codes go.
    pub changes: Changes,
    /// Further attributes that stages add, which are written under their names as float32.
    pub attributes: Vec<String>,
    /// Whether [`Job::add_heights`](crate::Job::add_heights) gives each point its height.
    pub height: bool,
    /// The page that [`Job::write_report`](crate::Job::write_report) writes.
    pub report: Option<PathBuf>,
    /// Whether an input whose output was made by the same model, options and inputs is passed over.
    pub resume: bool,
    /// For a cluster's task: the number of the one input that is labelled. `output` is its file.
    pub part: Option<usize>,
    /// The most points of each file that are kept as its [`Written::sample`].
    pub sample: usize,
}

/// A file that was written.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Written {
    /// Where it is.
    pub path: PathBuf,
    /// Its number of points.
    pub points: usize,
    /// How many were given each code. The others kept the class that they had.
    pub counts: BTreeMap<u16, usize>,
    /// Some of its positions, with the codes that they now have.
    pub sample: Vec<([f64; 3], u16)>,
}

/// One labelled file for each input.
pub(crate) struct PointFiles<'a> {
    pub(crate) survey: &'a Survey<'a>,
    pub(crate) options: &'a OutputOptions,
    pub(crate) paths: &'a [PathBuf],
    pub(crate) task: &'a Task,
    pub(crate) records: Option<&'a Records>,
    /// The classes of the ground.
    pub(crate) ground: &'a [u16],
}

impl Output for PointFiles<'_> {
    type Done = Written;

    fn reads(&self) -> Vec<String> {
        let mut names = vec![LABEL.into()];
        names.extend(self.options.changes.confidence.as_ref().map(|_| CONFIDENCE.into()));
        [names, self.options.attributes.clone()].concat()
    }

    fn check(&self, file: usize, reader: &mut Reader) -> Result<()> {
        let OutputOptions { write, changes, attributes, .. } = self.options;
        if let Some(records) = self.records {
            records.input(self.survey, file);
        }
        let path = &self.paths[file];
        reader.check_output(path, write)?;
        changes.check(
            &reader.schema(),
            self.task,
            write.format_for(path)?,
            write.upgrades(path),
        )?;
        let changed = Vec::from_iter(changes.names().chain(attributes.iter().map(String::as_str)));
        Ok(reader.prepare_rewrite(path, write, &changed)?)
    }

    fn write(&self, parts: Parts<'_>, exec: &dyn Executor) -> Result<Written> {
        let OutputOptions { write, changes, attributes, .. } = self.options;
        let file = parts.file;
        let input = &self.survey.files[file];
        let path = &self.paths[file];
        let is_in_place = strewn_io::is_same_file(input, path);
        let filter = parts.filter.clone();
        let mut written =
            Written { path: path.clone(), points: parts.rows(), ..Written::default() };
        let mut first_row = 0;
        let mut counts = vec![0; usize::from(u16::MAX) + 1];
        let classes = ClassTable::new(self.task);
        let mut unlabelled = 0;
        let needs_ground = self.options.height && self.survey.neighbours(file).is_empty();
        let mut lacks_ground = needs_ground && written.points > 0;
        let mut writer = None;
        let mut report = Report::default();
        parts.for_each(None, exec, |Part { mut cloud, mut added, is_whole }| {
            if added[LABEL].iter().any(|label| label.is_nan()) {
                let rows = added[LABEL].iter().zip(filter.hidden(&cloud)?);
                unlabelled +=
                    rows.filter(|(label, is_hidden)| label.is_nan() && !is_hidden).count();
            }
            if let Some(labels) = added.get_mut(LABEL) {
                changes.restrict(&cloud, &filter, &classes, labels);
            }
            changes.store(&mut cloud, &added, self.task)?;
            for name in attributes {
                cloud.set_attribute(Attribute::from_f64(name, DType::F32, 1, &added[name])?)?;
            }
            let codes = added[LABEL].iter().filter_map(|&label| as_code(label));
            codes.for_each(|code| counts[usize::from(code)] += 1);
            written.sample.extend(sample(&cloud, first_row, written.points, self.options));
            first_row += cloud.len();
            if let Some(codes) = column(&cloud, changes.target()).filter(|_| lacks_ground) {
                lacks_ground = !(0..cloud.len()).any(|row| is_among(codes.get(row), self.ground));
            }
            ensure!(
                !lacks_ground || first_row < written.points,
                "no ground points were found in it, so it can have no heights above them: leave \
                 out `height`"
            );
            match &mut writer {
                // A cloud in one piece is not copied by a format that needs all of it.
                None if is_whole => report = strewn_io::write(path, &cloud, write, exec)?,
                None => writer.insert(strewn_io::create(path, write)?).append(&cloud, exec)?,
                Some(writer) => writer.append(&cloud, exec)?,
            }
            Ok(())
        })?;
        if let Some(writer) = writer {
            report = writer.finish(exec)?;
        }
        let note = format!(
            "{unlabelled} points are left unlabelled: they have a value that is not finite, or that \
             stands for no data"
        );
        self.survey.warn(file, input, (unlabelled > 0).then_some(note));
        self.survey.warn(file, path, report.warnings());
        if let Some(records) = self.records.filter(|_| !is_in_place) {
            records.save(self.survey, file, path)?;
        }
        written.counts = (0..=u16::MAX).zip(counts).filter(|(_, count)| *count > 0).collect();
        Ok(written)
    }
}

/// A part's share of the sample of an output with `rows` points. The part starts at `first_row`.
pub(crate) fn sample(
    part: &Cloud<'_>,
    first_row: usize,
    rows: usize,
    options: &OutputOptions,
) -> Vec<([f64; 3], u16)> {
    let Some(codes) = column(part, options.changes.target()).filter(|_| options.sample > 0) else {
        return Vec::new();
    };
    let step = rows.div_ceil(options.sample).max(1);
    let chosen = (first_row.next_multiple_of(step) - first_row..part.len()).step_by(step);
    let placed = chosen.filter(|&row| is_finite(&part.positions()[row]));
    placed.filter_map(|row| Some((part.positions()[row], as_code(codes.get(row))?))).collect()
}
