//! Segment reductions against a naive loop, at sizes that take every route through the kernels.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use strewn::exec::{Executor, Serial, ThreadPool};
use strewn::segment::{self, Form, Keys, Output, Partition, Reduction, Segments};
use strewn::{Error, Rows, RowsMut};

const REDUCTIONS: [Reduction; 5] =
    [Reduction::Sum, Reduction::Mean, Reduction::Product, Reduction::Min, Reduction::Max];

/// Numbers below `limit`, from a seed.
fn numbers(seed: u64, len: usize, limit: usize) -> Vec<i64> {
    let mix = |at: u64| {
        let state = (at + seed % 1000 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33
    };
    (0..len as u64).map(|at| (mix(at) % limit as u64) as i64).collect()
}

/// Rows of values that each belong to a group.
#[derive(Debug)]
struct Problem {
    values: Vec<f32>,
    index: Vec<i64>,
    width: usize,
    groups: usize,
}

impl Problem {
    /// The values are small whole numbers, so every order of summation is exact and ties are common.
    fn new(seed: u64, [rows, width, groups]: [usize; 3], is_sorted: bool) -> Self {
        let values = numbers(seed, rows * width, 41).iter().map(|&n| (n - 20) as f32).collect();
        let skew = |key: i64| key * key / groups as i64;
        let mut index: Vec<_> = numbers(seed / 7, rows, groups).into_iter().map(skew).collect();
        if is_sorted {
            index.sort_unstable();
        }
        Self { values, index, width, groups }
    }

    fn source(&self) -> Rows<'_, f32> {
        Rows::new(&self.values, self.index.len(), self.width).unwrap()
    }

    fn naive(&self, reduction: Reduction, held: Option<f32>) -> (Vec<f32>, Vec<i64>) {
        let len = self.groups * self.width;
        let mut out = vec![held; len];
        let mut counts = vec![0; len];
        let mut arguments = vec![self.index.len() as i64; len];
        for (at, &value) in self.values.iter().enumerate() {
            let row = at / self.width;
            let column = at % self.width;
            let to = self.index[row] as usize * self.width + column;
            counts[to] += 1;
            out[to] = match (out[to], reduction) {
                (Some(sum), Reduction::Sum | Reduction::Mean) => Some(sum + value),
                (Some(product), Reduction::Product) => Some(product * value),
                (Some(least), Reduction::Min) if least <= value => continue,
                (Some(most), Reduction::Max) if most >= value => continue,
                _ => Some(value),
            };
            arguments[to] = row as i64;
        }
        let finish = |(result, count): (Option<f32>, i32)| match reduction {
            Reduction::Mean => result.unwrap_or(0.0) / count.max(1) as f32,
            Reduction::Product => result.unwrap_or(1.0),
            _ => result.unwrap_or(0.0),
        };
        (out.into_iter().zip(counts).map(finish).collect(), arguments)
    }

    fn reduce(
        &self,
        form: Form,
        reduction: Reduction,
        held: Option<f32>,
        arguments: Option<&mut [i64]>,
        exec: &dyn Executor,
    ) -> Result<Vec<f32>, Error> {
        let start = |group| self.index.partition_point(|&key| key < group as i64) as i64;
        let pointers: Vec<_> =
            (0..=self.groups).filter(|_| form == Form::Pointers).map(start).collect();
        let index = if form == Form::Pointers { &pointers } else { &self.index };
        let shape = [self.index.len(), self.width];
        let plan = Partition::new(form, index, &[index.len()], &shape, 0, self.groups, exec)?;
        let mut out = vec![held.unwrap_or(f32::NAN); self.groups * self.width];
        let mut output = Output::new(RowsMut::new(&mut out, self.groups, self.width)?);
        (output.arguments, output.accumulate) = (arguments, held.is_some());
        plan.reduce(self.source(), reduction, output, exec).map(|()| out)
    }

    fn check(&mut self, form: Form, reduction: Reduction, held: Option<f32>, exec: &dyn Executor) {
        if reduction == Reduction::Product {
            self.values.iter_mut().for_each(|value| *value = value.signum());
        }
        let (expected, places) = self.naive(reduction, held);
        let case =
            format!("{form:?} {reduction:?} {held:?} {} by {}", self.index.len(), self.width);
        assert!(self.reduce(form, reduction, held, None, exec).unwrap() == expected, "{case}");
        if matches!(reduction, Reduction::Min | Reduction::Max) {
            let mut arguments = vec![-1; expected.len()];
            let found = self.reduce(form, reduction, held, Some(&mut arguments), exec).unwrap();
            assert!(found == expected && arguments == places, "{case}");
        }
    }
}

/// Rows, width and groups: private copies, spans of groups, grouping, long and very wide groups,
/// and few rows in a large output.
const LARGE: [[usize; 3]; 10] = [
    [70_001, 1, 3],
    [140_000, 1, 9_000],
    [100_000, 1, 90_000],
    [40_000, 3, 2],
    [70_000, 2, 5_000],
    [9_000, 21, 3_000],
    [5_000, 70, 1_500],
    [3_000, 130, 2],
    [300, 2_100, 40],
    [50, 5, 20_000],
];

#[test]
fn every_route_agrees_with_a_loop() {
    let pool = ThreadPool::new(7).unwrap();
    for (seed, sizes) in (0..).zip(LARGE) {
        for form in [Form::Index, Form::SortedIndex, Form::Pointers] {
            for (turn, reduction) in (seed..).zip(REDUCTIONS) {
                let held = (turn % 2 == 0).then_some(3.0);
                Problem::new(seed, sizes, form != Form::Index).check(form, reduction, held, &pool);
            }
        }
    }
}

#[test]
fn sums_and_softmax_have_the_same_bits_at_any_thread_count() {
    let pools = [2, 5, 16].map(|threads| ThreadPool::new(threads).unwrap());
    for (seed, sizes) in (0..).zip(LARGE) {
        let mut problem = Problem::new(seed, sizes, seed % 3 == 0);
        problem.values.iter_mut().for_each(|value| *value /= 7.0);
        let bits = |exec: &dyn Executor| {
            let keys = Keys::new(&problem.index, problem.groups, exec).unwrap();
            let mut shares = vec![0.0; problem.values.len()];
            let out = RowsMut::new(&mut shares, sizes[0], sizes[1]).unwrap();
            segment::softmax(problem.source(), &keys, out, exec).unwrap();
            let sums = problem.reduce(Form::Index, Reduction::Sum, None, None, exec).unwrap();
            sums.iter().chain(&shares).map(|value| value.to_bits()).collect::<Vec<_>>()
        };
        let serial = bits(&Serial);
        assert!(pools.iter().all(|pool| bits(pool) == serial), "{sizes:?}");
    }
}

#[test]
fn a_late_bad_index_leaves_the_output_as_it_was() {
    let pool = ThreadPool::new(7).unwrap();
    for sizes @ [rows, width, groups] in LARGE {
        let mut problem = Problem::new(0, sizes, false);
        problem.index[rows - 2..].fill(groups as i64);
        let mut out = vec![7.0; groups * width];
        let output = Output::new(RowsMut::new(&mut out, groups, width).unwrap());
        let outcome =
            Partition::new(Form::Index, &problem.index, &[rows], &[rows, width], 0, groups, &pool)
                .and_then(|plan| plan.reduce(problem.source(), Reduction::Sum, output, &pool));
        let position = rows - 2;
        let value = groups as i64;
        assert_eq!(outcome, Err(Error::Index { name: "index", position, value, len: groups }));
        assert!(out.iter().all(|&value| value == 7.0));
    }
}

#[test]
fn a_stored_plan_is_checked_again() {
    let borrow = |parts| Segments::from_parts(parts, 2, 2, &Serial).map(drop);
    assert!(borrow([&[0, 2], &[0, 1], &[0, 1]]).is_ok());
    assert!(borrow([&[0, 3], &[0, 1], &[0, 1]]).is_err());
    assert!(borrow([&[2, 1], &[0, 1], &[0, 1]]).is_err());
    assert!(borrow([&[0, 2], &[0, 2], &[0, 1]]).is_err());
    assert!(borrow([&[0, 2], &[0, 1], &[2, 1]]).is_err());
    let unlimited = Segments::from_parts([&[0, 1], &[0], &[0]], 1, usize::MAX, &Serial);
    assert!(matches!(unlimited, Err(Error::Overflow(_))));
}

#[test]
fn rows_in_no_group_are_kept_or_zeroed() -> Result<(), Error> {
    let plan = Partition::new(Form::Pointers, &[1, 3], &[2], &[2, 4], 1, 1, &Serial)?;
    let source = Rows::new(&[5, 6], 2, 1)?;
    let mut out = [9; 8];
    plan.gather(source, RowsMut::new(&mut out, 8, 1)?, &Serial)?;
    assert_eq!(out, [9, 5, 5, 9, 9, 6, 6, 9]);
    plan.gather_or_zero(source, RowsMut::new(&mut out, 8, 1)?, &Serial)?;
    assert_eq!(out, [0, 5, 5, 0, 0, 6, 6, 0]);
    Ok(())
}

#[test]
fn no_rows_may_have_any_width() -> Result<(), Error> {
    let source = Rows::<f32>::new(&[], 0, usize::MAX)?;
    for (form, index) in [(Form::Index, &[][..]), (Form::SortedIndex, &[]), (Form::Pointers, &[0])]
    {
        let plan = Partition::new(form, index, &[index.len()], &[0, usize::MAX], 0, 0, &Serial)?;
        plan.gather(source, RowsMut::new(&mut [], 0, usize::MAX)?, &Serial)?;
        let output = Output::new(RowsMut::new(&mut [], 0, usize::MAX)?);
        plan.reduce(source, Reduction::Max, output, &Serial)?;
    }
    Ok(())
}

#[test]
fn every_small_shape_and_broadcast_index_sums_each_value_once() -> Result<(), Error> {
    for case in 0..27 * 8 * 3 {
        let shape = [1, 3, 9].map(|place| case / place % 3);
        let held = [0, 1, 2].map(|at| if (case / 27) >> at & 1 == 1 { shape[at] } else { 1 });
        let axis = case / (27 * 8);
        let index = numbers(case as u64, held.iter().product(), 2);
        let plan = Partition::new(Form::Index, &index, &held, &shape, axis, 2, &Serial)?;
        let values = vec![1.0f32; shape.iter().product()];
        let mut reduced = shape;
        reduced[axis] = 2;
        let mut sums = vec![f32::NAN; reduced.iter().product()];
        let output = Output::new(RowsMut::new(&mut sums, plan.groups(), plan.width())?);
        plan.reduce(
            Rows::new(&values, plan.rows(), plan.width())?,
            Reduction::Sum,
            output,
            &Serial,
        )?;
        assert_eq!(sums.iter().sum::<f32>(), values.len() as f32, "{shape:?} {held:?} {axis}");
    }
    Ok(())
}

#[test]
fn placing_skips_arguments_that_name_no_row() {
    let values = [1.0f32, 2.0, 3.0, 4.0];
    let arguments = [1, 2, -1, 0];
    let mut out = [9.0; 8];
    let values = Rows::new(&values, 2, 2).unwrap();
    let arguments = Rows::new(&arguments, 2, 2).unwrap();
    let rows = RowsMut::new(&mut out, 4, 2).unwrap();
    segment::place_at_arguments(values, arguments, 2, rows, &Serial).unwrap();
    assert_eq!(out, [0.0, 0.0, 1.0, 0.0, 0.0, 4.0, 0.0, 0.0]);
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn small_problems_agree_with_a_loop(
        seed: u64,
        sizes in (0..400usize, prop_oneof![0..5usize, 0..80usize], 1..12usize),
        form in prop::sample::select(&[Form::Index, Form::SortedIndex, Form::Pointers][..]),
        reduction in prop::sample::select(&REDUCTIONS[..]),
        held in prop::option::of(Just(2.0)),
    ) {
        Problem::new(seed, sizes.into(), form != Form::Index).check(form, reduction, held, &Serial);
    }

    #[test]
    fn gathering_is_the_transpose_of_summing(
        seed: u64,
        sizes in (0..20_000usize, 1..12usize, 1..50usize),
        is_sorted: bool,
    ) {
        let (rows, width, groups) = sizes;
        let problem = Problem::new(seed, [rows, width, groups], is_sorted);
        let form = if is_sorted { Form::SortedIndex } else { Form::Index };
        let plan = Partition::new(form, &problem.index, &[rows], &[rows, width], 0, groups, &Serial)?;
        let table = numbers(seed, groups * width, 1000);
        let mut out = vec![-1; rows * width];
        plan.gather(Rows::new(&table, groups, width)?, RowsMut::new(&mut out, rows, width)?, &Serial)?;
        let dot = |a: &[i64], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| a * b as i64).sum::<i64>();
        prop_assert_eq!(dot(&out, &problem.values), dot(&table, &problem.naive(Reduction::Sum, None).0));
    }

    #[test]
    fn weighted_edges_and_their_products_agree_with_a_loop(
        seed: u64,
        (edges, runs, span) in (0..1500usize, 1..4usize, 1..40usize),
    ) {
        let nodes = Problem::new(seed, [9, runs * span, 1], false);
        let width = runs * span;
        let from = numbers(seed / 3, edges, 9);
        let weights = Problem::new(seed / 5, [edges, runs, 3], false);
        let message = |at: usize| {
            let edge = at / width;
            let column = at % width;
            nodes.source().row(from[edge] as usize)[column] * weights.source().row(edge)[column / span]
        };
        let values = (0..edges * width).map(message).collect();
        let messages = Problem { values, index: weights.index.clone(), width, groups: 3 };
        let ends = (Keys::new(&from, 9, &Serial)?, Keys::new(&weights.index, 3, &Serial)?);
        let plan = Segments::from_edges(&ends.0, &ends.1, None, &Serial)?;
        let mut out = vec![0.0; 3 * width];
        for reduction in [Reduction::Sum, Reduction::Max] {
            let output = Output::new(RowsMut::new(&mut out, 3, width)?);
            segment::reduce_weighted(nodes.source(), weights.source(), &plan, reduction, output, &Serial)?;
            prop_assert_eq!(&out, &messages.naive(reduction, None).0);
        }
        let right = Rows::new(&out, 3, width)?;
        let mut products = vec![0.0; edges * runs];
        let rows = RowsMut::new(&mut products, edges, runs)?;
        segment::edge_products(nodes.source(), &ends.0, right, &ends.1, rows, &Serial)?;
        for (at, &product) in products.iter().enumerate() {
            let a = nodes.source().row(from[at / runs] as usize);
            let b = right.row(weights.index[at / runs] as usize);
            prop_assert_eq!(product, a.iter().zip(b).skip(at % runs * span).take(span).map(|(a, b)| a * b).sum::<f32>());
        }
    }
}
