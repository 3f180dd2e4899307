//! Cuts a grid into pieces of equal cost. Rows near a pole cost many times what others do.

use std::ops::Range;

use super::product::WIDEST;

/// Columns that are worked on together: whole tiles of two, three or four vectors.
pub(super) const STRIP: usize = 6 * WIDEST;
/// Multiply-adds that outweigh the cost of starting a piece.
const SMALLEST_COST: f64 = 1e6;

/// Some columns of every line of some output rows.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
}

/// `whole`, cut into ranges of `size` and a remainder.
pub(super) fn blocks(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = whole.end;
    whole.step_by(size).map(move |first| first..end.min(first + size))
}

/// About `count` pieces that cover rows with these costs, in lines of `width` columns. A row that
/// outweighs a piece is cut at multiples of `grain` columns. The costliest come first, so that no
/// thread is left alone with one at the end.
pub(super) fn balance(costs: &[f64], width: usize, grain: usize, count: usize) -> Vec<Piece> {
    let target = (costs.iter().sum::<f64>() / count as f64).max(SMALLEST_COST);
    let mut pieces = Vec::new();
    let mut first = 0;
    while first < costs.len() {
        let mut end = first + 1;
        let mut cost = costs[first];
        while end < costs.len() && cost + costs[end] / 2.0 <= target {
            (end, cost) = (end + 1, cost + costs[end]);
        }
        let parts = if end == first + 1 { ((cost / target) as usize).max(1) } else { 1 };
        let columns = blocks(0..width, width.div_ceil(parts).next_multiple_of(grain));
        let priced = |columns: Range<usize>| {
            (cost * columns.len() as f64, Piece { rows: first..end, columns })
        };
        pieces.extend(columns.map(priced));
        first = end;
    }
    pieces.sort_by(|a, b| b.0.total_cmp(&a.0));
    pieces.into_iter().map(|(_, piece)| piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_the_grid_once_and_split_polar_rows() {
        let costs: Vec<f64> = (0..181).map(|row| 1e9 / f64::from(row.min(180 - row) + 1)).collect();
        let pieces = balance(&costs, 1440, STRIP, 64);
        let mut visits = vec![0; 181 * 1440];
        for Piece { rows, columns } in pieces {
            let cost = costs[rows.clone()].iter().sum::<f64>() * columns.len() as f64 / 1440.0;
            assert!(cost < 2.2 * costs.iter().sum::<f64>() / 64.0, "{rows:?} {columns:?}");
            rows.for_each(|row| columns.clone().for_each(|at| visits[row * 1440 + at] += 1));
        }
        assert!(visits.iter().all(|&count| count == 1));
    }
}
