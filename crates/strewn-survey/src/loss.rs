//! The loss that training minimises, and its gradient.

use strewn::exec::{self, Executor};
use strewn::simd::exp;
use strewn::{Rows, memory};

use crate::error::{Result, ensure};

/// False ground spoils the terrain more than any other error.
const EXCLUSION_WEIGHT: f32 = 3.0;
/// The rows of one task.
const CHUNK: usize = 1 << 11;

/// What is known of each point of a batch.
#[derive(Debug, Clone, Copy)]
pub struct Truth<'a> {
    /// Its place among the classes, or a negative number if it has none.
    pub labels: &'a [i64],
    /// Its weight in the cross-entropy.
    pub weights: &'a [f32],
    /// A negative label, and the class that the points with it are known not to have.
    pub exclusion: Option<(i64, usize)>,
}

/// One class's Lovász loss, and its slope in each point's chance of that class.
struct Lovasz {
    class: usize,
    loss: f64,
    slopes: Vec<f32>,
}

impl Truth<'_> {
    /// The loss of these scores, and its gradient in them: the weighted cross-entropy, the mean
    /// Lovász loss of the classes that are present, and the cross-entropy of the exclusion.
    ///
    /// # Errors
    /// If the points differ in number, a class has no column, or memory runs out.
    pub fn loss(&self, scores: Rows<'_, f32>, exec: &dyn Executor) -> Result<(f64, Vec<f32>)> {
        let Self { labels, weights, exclusion } = *self;
        let rows = scores.rows();
        let classes = scores.width();
        ensure!(
            [labels.len(), weights.len()] == [rows; 2],
            "there are {rows} rows of scores, for {} labels and {} weights",
            labels.len(),
            weights.len()
        );
        let last = labels.iter().copied().fold(exclusion.map_or(0, |it| it.1 as i64), i64::max);
        ensure!(
            last < classes as i64,
            "there are {classes} scores, but the class {last} needs one"
        );
        let labelled = labels.iter().zip(weights).filter(|(label, _)| **label >= 0);
        let weight = labelled.map(|(_, &weight)| f64::from(weight)).sum::<f64>().max(1e-12) as f32;
        let excluded = |row: usize| exclusion.filter(|it| it.0 == labels[row]).map(|it| it.1);
        let share = EXCLUSION_WEIGHT / rows as f32;

        let mut values = memory::zero_rows::<f32>(rows, classes)?;
        let mut chunks = Vec::from_iter(values.chunks_mut(CHUNK * classes).map(|part| (part, 0.0)));
        exec::for_each_chunk_mut(exec, &mut chunks, 1, |number, chunk| {
            let (part, entropy) = &mut chunk[0];
            let mut others = vec![0.0; classes];
            for (row, chances) in (number * CHUNK..).zip(part.chunks_exact_mut(classes)) {
                let all = softmax(scores.row(row), None, chances);
                *entropy += f64::from(match (usize::try_from(labels[row]), excluded(row)) {
                    (Ok(label), _) => weights[row] / weight * (all - scores.row(row)[label]),
                    (_, None) => 0.0,
                    (_, class) => share * (all - softmax(scores.row(row), class, &mut others)),
                });
            }
        });
        let entropy: f64 = chunks.iter().map(|chunk| chunk.1).sum();
        let chances = Rows::new(&values, rows, classes)?;
        let present = exec::try_map(exec, classes, |class| lovasz(chances, labels, class))?;
        let present = Vec::from_iter(present.into_iter().flatten());
        let mean = (present.len().max(1) as f32).recip();

        exec::for_each_chunk_mut(exec, &mut values, CHUNK * classes, |number, part| {
            let mut others = vec![0.0; classes];
            for (row, chances) in (number * CHUNK..).zip(part.chunks_exact_mut(classes)) {
                if let Ok(label) = usize::try_from(labels[row]) {
                    present.iter().for_each(|each| others[each.class] = each.slopes[row] * mean);
                    let own = weights[row] / weight;
                    let usual: f32 = chances.iter().zip(&others).map(|(a, b)| a * b).sum();
                    chances.iter_mut().zip(&others).for_each(|(to, by)| *to *= own + by - usual);
                    chances[label] -= own;
                } else if let class @ Some(_) = excluded(row) {
                    softmax(scores.row(row), class, &mut others);
                    chances.iter_mut().zip(&others).for_each(|(to, of)| *to = share * (*to - of));
                    others.fill(0.0);
                } else {
                    chances.fill(0.0);
                }
            }
        });
        Ok((entropy + present.iter().map(|each| each.loss).sum::<f64>() * f64::from(mean), values))
    }
}

/// Writes the softmax of the scores `without` one, and gives the logarithm of its denominator.
fn softmax(scores: &[f32], without: Option<usize>, chances: &mut [f32]) -> f32 {
    let score = |class| if Some(class) == without { f32::NEG_INFINITY } else { scores[class] };
    let peak = (0..scores.len()).map(score).fold(f32::NEG_INFINITY, f32::max);
    chances.iter_mut().enumerate().for_each(|(class, to)| *to = exp(score(class) - peak));
    let total: f32 = chances.iter().sum();
    chances.iter_mut().for_each(|chance| *chance /= total);
    peak + total.ln()
}

/// The Lovász extension of 1 - IoU, unless no point has the class. See Berman, Rannen Triki and
/// Blaschko (2018).
fn lovasz(chances: Rows<'_, f32>, labels: &[i64], class: usize) -> Result<Option<Lovasz>> {
    let is_own = |row: usize| labels[row] == class as i64;
    let size = (0..labels.len()).filter(|&row| is_own(row)).count();
    if size == 0 {
        return Ok(None);
    }
    // An error is not negative, so its bits sort as it does.
    let key = |row: usize| {
        let error = (f32::from(is_own(row)) - chances.row(row)[class]).abs();
        u64::from(error.to_bits()) << 32 | row as u64
    };
    let mut keys = Vec::new();
    memory::reserve(&mut keys, labels.len())?;
    keys.extend((0..labels.len()).filter(|&row| labels[row] >= 0).map(key));
    keys.sort_unstable();
    let mut found = Lovasz { class, loss: 0.0, slopes: memory::zeros(labels.len())? };
    let mut union = size as i64;
    let mut before = 0.0;
    for (wrong, &key) in (1i64..).zip(keys.iter().rev()) {
        let row = key as u32 as usize;
        union += i64::from(!is_own(row));
        let after = wrong as f64 / union as f64;
        let slope = after - std::mem::replace(&mut before, after);
        found.loss += slope * f64::from(f32::from_bits((key >> 32) as u32));
        found.slopes[row] = slope as f32 * (1.0 - 2.0 * f32::from(is_own(row)));
    }
    Ok(Some(found))
}
