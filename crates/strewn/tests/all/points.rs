//! Searches and sampling against loops over every pair, on lattices full of ties.

use strewn::exec::Serial;
use strewn::points::Index;
use strewn::segment::Bounds;
use strewn::{Float, Rows, RowsMut};

const POINTERS: [i64; 4] = [0, 3, 3, 300];
const COUNT: usize = 300;

/// Small whole numbers, whose distances are exact in any order.
fn lattice(axes: usize) -> Vec<f64> {
    (0..COUNT * axes).map(|at| ((at * at * 2_654_435_761) >> 9 & 7) as f64).collect()
}

fn check<T: Float>(axes: usize) -> strewn::Result<()> {
    let exact = lattice(axes);
    let distance = |a: usize, b: usize| -> f64 {
        (0..axes).map(|axis| (exact[a * axes + axis] - exact[b * axes + axis]).powi(2)).sum()
    };
    let values: Vec<T> = exact.iter().map(|&value| T::from_f64(value)).collect();
    let clouds = Bounds::new("ptr", &POINTERS, COUNT)?;
    let index = Index::new(Rows::new(&values, COUNT, axes)?, clouds, &Serial)?;

    let k = 7;
    let radius = axes as f64;
    let limit = 9;
    let mut rows = vec![0; COUNT * k];
    let mut distances = vec![T::from_f64(0.0); COUNT * k];
    let outputs = (RowsMut::new(&mut rows, COUNT, k)?, RowsMut::new(&mut distances, COUNT, k)?);
    index.nearest(&index, outputs.0, outputs.1, &Serial)?;
    let near = index.within(&index, radius, Some(limit), &Serial)?;
    let mut within = vec![0; near.pairs()];
    near.write(&mut within, &Serial)?;
    for query in 0..COUNT {
        let cloud = if query < 3 { 0..3 } else { 3..COUNT };
        let mut all: Vec<_> = cloud.map(|row| (distance(query, row), row as i64)).collect();
        let inside = all.iter().filter(|each| each.0 < radius * radius).take(limit);
        let found = &within[near.bounds()[query] as usize..near.bounds()[query + 1] as usize];
        assert_eq!(found, inside.map(|each| each.1).collect::<Vec<_>>(), "{axes} axes");
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.resize(k, (f64::INFINITY, -1));
        let found = (query * k..).take(k).map(|at| (distances[at].to_f64(), rows[at]));
        assert_eq!(found.collect::<Vec<_>>(), all, "{axes} axes");
    }

    let mut picks = [0; 40];
    let mut known = [f64::INFINITY; COUNT];
    let mut next = 8;
    index.farthest(&[0, 0, 40], &[0, 0, next - 3], &mut picks, &Serial)?;
    for pick in picks {
        assert_eq!(pick as usize, next, "{axes} axes");
        (3..COUNT).for_each(|row| known[row] = known[row].min(distance(row, next)));
        next = (3..COUNT).fold(3, |best, row| if known[row] > known[best] { row } else { best });
    }
    Ok(())
}

#[test]
fn searches_and_sampling_prefer_the_lowest_row() -> strewn::Result<()> {
    [2, 3, 11].into_iter().try_for_each(|axes| check::<f32>(axes).and(check::<f64>(axes)))
}
