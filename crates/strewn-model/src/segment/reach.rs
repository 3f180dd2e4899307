//! The receptive field, and a program that computes no more of a tile's overlap than it needs.
//!
//! A core starts and ends on every grid of the network. So how far beyond it a value must be right
//! is the same for all tiles, and follows exactly from walking the graph backward.

use super::Margin;
use crate::program::{Derive, Id, Movement, POINTS, Program, Step, Work};

/// The grid of a value's rows. Points count as the voxels of stride one that hold them.
pub(super) fn grid(program: &Program, value: Id) -> [i32; 3] {
    program.stride(value).try_into().unwrap_or([1; 3])
}

/// On each axis the least common multiple of the strides, or 2³¹, which no cloud spans.
pub(super) fn alignment(program: &Program) -> [i64; 3] {
    let common = |a: i64, b: i64| {
        let (mut divisor, mut rest) = (a, b);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        (a / divisor * b).min(1 << 31)
    };
    let grids = program.live().map(|(id, _)| grid(program, id));
    grids
        .fold([1; 3], |all, grid| [0, 1, 2].map(|axis| common(all[axis], grid[axis].max(1).into())))
}

/// For each step, where around a core its rows must be right for the outputs to be right in it.
/// The program has no batches.
pub(super) fn margins(program: &Program) -> Vec<Margin> {
    let mut margins = vec![None::<Margin>; program.steps.len()];
    program.outputs.iter().for_each(|&output| margins[output] = Some(Margin::default()));
    for (id, step) in program.live().rev() {
        let own = margins[id].unwrap_or_default();
        let read = step.inputs.iter().enumerate().map(|(number, &input)| {
            let shared = step.shares_rows_with(number);
            (
                input,
                if shared {
                    own
                } else {
                    behind(own, step, [id, input].map(|at| grid(program, at)))
                },
            )
        });
        for (input, margin) in read.chain([(step.sites, own)]) {
            margins[input] = Some(margins[input].map_or(margin, |known| known.union(margin)));
        }
    }
    margins.into_iter().map(Option::unwrap_or_default).collect()
}

/// The margin of the input rows that a step's rows within `margin` read.
fn behind(margin: Margin, step: &Step, grids: [[i32; 3]; 2]) -> Margin {
    Margin([0, 1, 2].map(|axis| {
        let [own, source] = grids.map(|grid| i64::from(grid[axis]));
        let down = |at: i64, size: i64| at.div_euclid(size) * size;
        let [start, end] = margin.0[axis];
        // The step's outermost sites, measured from the core's start and from its end.
        let (first, last) = (-down(-start, own), down(end - 1, own));
        match (&step.work, step.region()) {
            (_, Some(region)) => {
                let offsets = region.offsets().map(|offset| i64::from(offset[axis]));
                let (back, on) = (offsets.clone().min().unwrap_or(0), offsets.max().unwrap_or(0));
                [first + back, last + on + 1]
            }
            (Work::Sites(Derive::Voxels { .. }, _) | Work::Move(Movement::Reduce { .. }), _) => {
                [first, last + own]
            }
            (Work::Sites(Derive::Corners, _) | Work::Move(Movement::Splat), _) => {
                [first - own, last + own]
            }
            (Work::Move(Movement::Gather), _) => [down(first, source), last + 1],
            (Work::Move(Movement::Interpolate), _) => [down(first, source), last + source + 1],
            _ => [first, last + 1],
        }
    }))
}

/// The same program, with the steps that reach at most half as far as their sites moved to a
/// cropped copy of those. In a U-Net that is the decoder, which takes most of the time and memory.
pub(super) fn cropped(program: &Program, margins: &[Margin]) -> Program {
    let is_near = |id: Id, step: &Step| {
        !matches!(step.work, Work::Sites(..) | Work::Input)
            && 2 * margins[id].reach() < margins[step.sites].reach()
    };
    let mut crops = vec![None::<Margin>; program.steps.len()];
    for (id, step) in program.live().filter(|(id, step)| is_near(*id, step)) {
        crops[step.sites] = Some(crops[step.sites].unwrap_or(margins[id]).union(margins[id]));
    }

    let mut new = Program { steps: Vec::new(), outputs: Vec::new(), ..*program };
    let mut numbers = vec![POINTS; program.steps.len()];
    for (id, old) in program.live() {
        let mut step = old.clone();
        step.inputs.iter_mut().for_each(|input| *input = numbers[*input]);
        // A set's cropped copy comes right after it.
        step.sites = numbers[old.sites] + usize::from(is_near(id, old));
        if old.is_sites() {
            step.sites = new.steps.len();
        }
        for (number, input) in step.inputs.iter_mut().enumerate() {
            if old.shares_rows_with(number) && new.steps[*input].sites != step.sites {
                *input = new.push_gather(*input, step.sites);
            }
        }
        numbers[id] = new.steps.len();
        new.steps.push(step);
        if let Some(margin) = crops[id] {
            let work = Work::Sites(Derive::Crop(margin), program.stride(id).to_vec());
            let (inputs, sites) = (vec![numbers[id]], new.steps.len());
            new.steps.push(Step { work, inputs, sites, ..old.clone() });
        }
    }
    new.outputs = program.outputs.iter().map(|&output| numbers[output]).collect();
    new
}
