//! How well labels agree with the truth.

use serde_json::{Map, Value, json};

/// For each true class, how many of its points were given each class. A last row does the same for
/// the points of all other codes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Confusion {
    classes: usize,
    counts: Vec<u64>,
}

/// One class's scores. Each is `None` where it would be 0 / 0.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Scores {
    /// The points that truly have the class.
    pub points: u64,
    /// Of the points that have it or were given it, the share for which both hold. As in the papers,
    /// points of other codes do not count.
    pub iou: Option<f64>,
    /// Of all points that were given it, whatever their code, the share that have it.
    pub precision: Option<f64>,
    /// Of the points that have it, the share that were given it.
    pub recall: Option<f64>,
}

pub(super) fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Confusion {
    /// No points yet.
    pub fn new(classes: usize) -> Self {
        Self { classes, counts: vec![0; (classes + 1) * classes] }
    }

    /// Counts one point. One with no `truth` has a code that no class lists.
    ///
    /// # Panics
    /// If there is no such class.
    pub fn add(&mut self, truth: Option<usize>, label: usize) {
        self.counts[truth.unwrap_or(self.classes) * self.classes..][..self.classes][label] += 1;
    }

    /// Adds the points of another with the same classes.
    pub fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(all, more)| *all += more);
    }

    /// A row for each true class.
    pub fn rows(&self) -> impl Iterator<Item = &[u64]> {
        self.counts.chunks_exact(self.classes.max(1)).take(self.classes)
    }

    /// The row of the other codes.
    pub fn others(&self) -> &[u64] {
        &self.counts[self.classes * self.classes..]
    }

    /// The number of points that have one of the classes.
    pub fn points(&self) -> u64 {
        self.rows().flatten().sum()
    }

    /// Each class's scores.
    pub fn scores(&self) -> impl Iterator<Item = Scores> {
        self.rows().enumerate().map(|(class, row)| {
            let given: u64 = self.rows().map(|other| other[class]).sum();
            let points = row.iter().sum();
            let right = row[class];
            let iou = share(right, points + given - right);
            let precision = share(right, given + self.others()[class]);
            Scores { points, iou, precision, recall: share(right, points) }
        })
    }

    /// The mean IoU of the classes that some point has or was given.
    pub fn miou(&self) -> Option<f64> {
        let known: Vec<_> = self.scores().filter_map(|scores| scores.iou).collect();
        (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
    }

    /// The share of the points that were given their class.
    pub fn accuracy(&self) -> Option<f64> {
        share(self.rows().enumerate().map(|(class, row)| row[class]).sum(), self.points())
    }

    /// All of the above, with the scores under each class's name.
    pub fn to_json(&self, names: &[String]) -> Value {
        let by_name = |pick: fn(Scores) -> Value| -> Map<_, _> {
            names.iter().cloned().zip(self.scores().map(pick)).collect()
        };
        json!({
            "miou": self.miou(),
            "accuracy": self.accuracy(),
            "points": self.points(),
            "classes": names,
            "iou": by_name(|scores| scores.iou.into()),
            "precision": by_name(|scores| scores.precision.into()),
            "recall": by_name(|scores| scores.recall.into()),
            "support": by_name(|scores| scores.points.into()),
            "confusion": Vec::from_iter(self.rows().chain([self.others()])),
        })
    }
}
