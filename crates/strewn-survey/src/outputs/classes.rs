//! How labels enter a cloud: which points may change, and in which attributes.

use strewn::{DType, Element, with_element};
use strewn_io::{Attribute, Cloud, Format};
use strewn_model::Task;

use crate::error::{Result, ensure};
use crate::inputs::{CLASSIFICATION, FIRST_WIDE_FORMAT, PointFilter, column};
use crate::points::{Attributes, CONFIDENCE, LABEL, VEGETATION, as_code, collect, is_among};

/// What labelling may change.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Changes {
    /// The attribute that gets the codes in place of `classification`, which then stays as it is.
    pub attribute: Option<String>,
    /// Whether to add the network's confidence in each label, and under what name.
    pub confidence: Option<Confidence>,
    /// Classes whose points the network sees, but which keep their class.
    pub keep: Vec<u16>,
    /// The only classes whose points may change, unless all may.
    pub only: Option<Vec<u16>>,
    /// Codes that are never written. A point that would get one keeps its class.
    pub never: Vec<u16>,
    /// Whether to replace even the codes that the model does not list, and the finer codes of the
    /// predicted class.
    pub relabel: bool,
}

/// The attribute that gets each label's softmax.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Confidence {
    /// `confidence`, which scanners also use, so that one in the input is not replaced unawares.
    Default,
    /// This one, whatever it held.
    Named(String),
}

impl Confidence {
    fn name(&self) -> &str {
        match self {
            Self::Default => "confidence",
            Self::Named(name) => name,
        }
    }
}

/// Which of a task's classes each code belongs to.
pub(crate) struct ClassTable {
    places: Vec<Option<u16>>,
    unlabelled: u16,
}

impl ClassTable {
    pub(crate) fn new(task: &Task) -> Self {
        let mut places = vec![None; usize::from(u16::MAX) + 1];
        for code in task.classes.iter().flat_map(|class| class.codes()) {
            places[usize::from(code)] = task.class_of(code);
        }
        Self { places, unlabelled: task.unlabelled_code() }
    }

    #[inline]
    pub(crate) fn place(&self, code: f64) -> Option<usize> {
        self.places[usize::from(as_code(code)?)].map(usize::from)
    }

    /// LAS's 0 and 1 say nothing of a point, and nor does a value such as -1.
    #[inline]
    fn is_unclassified(&self, code: f64) -> bool {
        code.is_nan() || code <= 1.0 || code == f64::from(self.unlabelled)
    }
}

impl Changes {
    pub(crate) fn target(&self) -> &str {
        self.attribute.as_deref().unwrap_or(CLASSIFICATION)
    }

    /// The attributes that get new values.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [self.target()].into_iter().chain(self.confidence.as_ref().map(Confidence::name))
    }

    /// Refuses names that no cloud can take.
    pub(crate) fn check_names(&self) -> Result<()> {
        let target = self.target();
        let confidence = self.confidence.as_ref().map(Confidence::name);
        for name in self.names() {
            Cloud::default().set_attribute(Attribute::zeros(name, DType::U8, 0, 1)?)?;
        }
        ensure!(
            confidence.is_none_or(|name| name != target && name != CLASSIFICATION),
            "the confidence needs an attribute of its own"
        );
        Ok(())
    }

    /// Refuses a file whose output, in `format`, could not take the labels.
    pub(crate) fn check(
        &self,
        schema: &Cloud<'_>,
        task: &Task,
        format: Format,
        is_upgraded: bool,
    ) -> Result<()> {
        let target = self.target();
        ensure!(
            schema.attribute(target).is_none() || column(schema, target).is_some(),
            "its attribute '{target}' is not one number for each point, so it cannot take codes"
        );
        ensure!(
            self.only.is_none() || column(schema, CLASSIFICATION).is_some(),
            "only some classes may change, but it has no classification"
        );
        if target == CLASSIFICATION && matches!(format, Format::Las | Format::Laz) {
            let narrow = schema
                .las_point_format()
                .filter(|&number| number < FIRST_WIDE_FORMAT && !is_upgraded);
            let (highest, holder) = narrow
                .map_or((255, "LAS".into()), |number| (31, format!("its point format, {number},")));
            for class in task.classes.iter().filter(|class| !self.never.contains(&class.code)) {
                ensure!(
                    class.code <= highest,
                    "the class {:?} has the code {}, but {holder} holds classes from 0 to \
                     {highest}: set `attribute` to write the codes beside them{}",
                    class.name,
                    class.code,
                    if class.code <= 255 { ", or `point_format`" } else { "" }
                );
            }
        }
        let is_taken = self.confidence == Some(Confidence::Default)
            && schema.attribute(Confidence::Default.name()).is_some();
        ensure!(
            !is_taken,
            "its own attribute 'confidence' would be lost: give `confidence` a name, which may be \
             that one"
        );
        Ok(())
    }

    /// Takes the labels away from the points whose class must stay. A point whose code already
    /// belongs to the predicted class gets that code as its label.
    pub(crate) fn restrict(
        &self,
        cloud: &Cloud<'_>,
        filter: &PointFilter,
        classes: &ClassTable,
        labels: &mut [f64],
    ) {
        let keep: Vec<_> = self.keep.iter().copied().chain(filter.kept_class).collect();
        let only = self.only.as_deref();
        let classification = column(cloud, CLASSIFICATION);
        let replaced = column(cloud, self.target()).filter(|_| !self.relabel);
        for (row, label) in labels.iter_mut().enumerate() {
            let is_fixed = classification.map(|codes| codes.get(row)).is_some_and(|code| {
                is_among(code, &keep) || only.is_some_and(|only| !is_among(code, only))
            });
            if is_fixed || is_among(*label, &self.never) {
                *label = f64::NAN;
            }
            let Some(old) = replaced.map(|codes| codes.get(row)) else { continue };
            let is_split_anew = filter.splits_vegetation && is_among(old, &VEGETATION);
            if classes.is_unclassified(old) || is_split_anew {
                continue;
            }
            match classes.place(old) {
                Some(class) if classes.place(*label) == Some(class) => *label = old,
                None if old != *label && !is_among(old, only.unwrap_or_default()) => {
                    *label = f64::NAN
                }
                _ => {}
            }
        }
    }

    /// A point with no label keeps the class that it had. So does the attribute its type, if it can.
    pub(crate) fn store(
        &self,
        cloud: &mut Cloud<'_>,
        added: &Attributes,
        task: &Task,
    ) -> Result<()> {
        let target = self.target();
        let spare = task.unlabelled_code();
        let old = column(cloud, target).or(column(cloud, CLASSIFICATION));
        let highest = task.classes.iter().map(|class| class.code).fold(spare, u16::max);
        let holds = |&dtype: &DType| {
            dtype != DType::Bool && with_element!(dtype, T => T::HIGHEST.to_f64()) >= highest.into()
        };
        let choices = old.map_or([DType::U8, DType::U16], |old| [old.dtype, DType::I32]);
        let dtype = choices.into_iter().find(holds).unwrap_or(DType::I32);
        let labels = &added[LABEL];
        let kept = |row| old.map_or(spare.into(), |old| old.get(row));
        let code = |(row, label): (usize, &f64)| if label.is_nan() { kept(row) } else { *label };
        let codes = collect(labels.iter().enumerate().map(code))?;
        cloud.set_attribute(Attribute::from_f64(target, dtype, 1, &codes)?)?;
        if let Some(confidence) = &self.confidence {
            let given = |(label, share): (&f64, &f64)| {
                if label.is_nan() || share.is_nan() { 0.0 } else { *share as f32 }
            };
            let shares = collect(labels.iter().zip(&added[CONFIDENCE]).map(given))?;
            cloud.set_attribute(Attribute::from_values(confidence.name(), 1, &shares)?)?;
        }
        Ok(())
    }
}
