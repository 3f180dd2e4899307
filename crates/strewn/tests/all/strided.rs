//! Views and plans against naive loops. The operations are compared with NumPy's in
//! `tests/strided`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use strewn::exec::{Executor, Serial, ThreadPool};
use strewn::strided::DTypePolicy::{AllSame, InputsSame, InputsSameBoolOutput, Unchecked};
use strewn::strided::Operand::{Input, Output};
use strewn::strided::{
    self, Binary, Layout, Plan, Reduction, Selection, Selector, Unary, View, ViewMut,
};
use strewn::{DType, Error, bf16};

/// An array's place in a buffer, counted in elements.
#[derive(Debug, Clone)]
struct Placement {
    shape: Vec<usize>,
    strides: Vec<isize>,
    first: usize,
    buffer: usize,
}

impl Placement {
    /// Lays out the axes in the order of their keys, each with the step that its key picks.
    fn new(shape: &[usize], keys: &[usize], steps: &[isize]) -> Self {
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| keys[axis] / 16);
        let mut strides = vec![0; shape.len()];
        let mut first = 0;
        let mut buffer = 1;
        for axis in order {
            strides[axis] = buffer as isize * steps[keys[axis] % steps.len()];
            let reach = shape[axis].saturating_sub(1) * strides[axis].unsigned_abs();
            first += if strides[axis] < 0 { reach } else { 0 };
            buffer += reach;
        }
        Self { shape: shape.to_vec(), strides, first, buffer }
    }

    /// Where each element is, in row-major order.
    fn places(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.strides).fold(vec![self.first], |places, (&len, &stride)| {
            let row = |place: usize| {
                (0..len).map(move |at| place.wrapping_add_signed(at as isize * stride))
            };
            places.into_iter().flat_map(row).collect()
        })
    }

    fn view<'a>(&self, data: &'a [i32]) -> View<'a> {
        View::with_strides(data, self.first, &self.shape, &self.strides).unwrap()
    }

    fn view_mut<'a>(&self, data: &'a mut [i32]) -> ViewMut<'a> {
        ViewMut::with_strides(data, self.first, &self.shape, &self.strides).unwrap()
    }

    fn values(&self) -> Vec<i32> {
        (0..self.buffer as i32).map(|at| at * 37 % 1009).collect()
    }
}

const READ: &[isize] = &[1, 1, 1, 1, -1, 2, 0];
const WRITTEN: &[isize] = &[1, 1, 1, -1, 2];

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let len = prop::sample::select(vec![0, 1, 2, 2, 3, 3, 4, 5, 17, 70, 300]);
    let is_small =
        |shape: &Vec<usize>| shape.iter().map(|&len| len.max(1)).product::<usize>() < 30_000;
    prop_oneof![3 => prop::collection::vec(len, 0..4), 1 => prop::collection::vec(1..3usize, 10)]
        .prop_filter("too large", is_small)
}

fn keys() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..256usize, 10)
}

/// An input, its reduced axes, an output that keeps them, and the sums that belong in its buffer.
fn sums(shape: &[usize], keys: &[Vec<usize>; 3]) -> (Placement, Vec<usize>, Placement, Vec<i32>) {
    let input = Placement::new(shape, &keys[0], READ);
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| keys[2][axis] < 128).collect();
    let mut kept = shape.to_vec();
    axes.iter().for_each(|&axis| kept[axis] = 1);
    let output = Placement::new(&kept, &keys[1], WRITTEN);
    let mut spread = Placement { shape: shape.to_vec(), ..output.clone() };
    axes.iter().for_each(|&axis| spread.strides[axis] = 0);
    let values = input.values();
    let mut sums = vec![0; output.buffer];
    for (from, to) in input.places().into_iter().zip(spread.places()) {
        sums[to] += values[from];
    }
    (input, axes, output, sums)
}

fn walk(plan: &Plan) -> Vec<[isize; 2]> {
    let offsets = |workload| [Input(0), Output(0)].map(|operand| plan.offset(operand, workload));
    (0..plan.workloads()).map(offsets).collect()
}

fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_closure_meets_each_element_once(
        shape in shapes(), keys in [keys(), keys(), keys()]
    ) {
        let [a, b] = [0, 1].map(|it| Placement::new(&shape, &keys[it], READ));
        let out = Placement::new(&shape, &keys[2], WRITTEN);
        let left = a.values();
        let right = b.values();
        let mut ours = out.values();
        let mut expected = ours.clone();
        for ((to, a), b) in out.places().into_iter().zip(a.places()).zip(b.places()) {
            expected[to] += left[a] * right[b];
        }
        let a = a.view(&left);
        let b = b.view(&right);
        let mut out = out.view_mut(&mut ours);
        Plan::new(&[&a, &b], &[&out], AllSame)?.run(&[&a, &b], &mut [&mut out], &Serial, |run| {
            let products = run.input::<i32>(0).iter().zip(run.input::<i32>(1)).map(|(a, b)| a * b);
            run.output::<i32>().iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
        })?;
        prop_assert_eq!(ours, expected);
    }

    #[test]
    fn the_flags_of_split_plans_begin_and_finish_each_sum_once(
        shape in shapes(), keys in [keys(), keys(), keys()]
    ) {
        let (input, axes, output, mut expected) = sums(&shape, &keys);
        let values = input.values();
        let mut ours = vec![0; output.buffer];
        let view = input.view(&values);
        let mut out = output.view_mut(&mut ours);
        strided::reduce(Reduction::Sum, &view, &axes, &mut out, &Serial)?;
        prop_assert_eq!(&ours, &expected);

        // The first run must discard the stale sums, and only the last may negate them.
        let mut out = output.view_mut(&mut ours);
        let plan = Plan::reduction(&[&view], &[&out], &axes, AllSame)?;
        let halves = |plan: Plan| plan.split().map_or(vec![plan], Vec::from);
        for piece in halves(plan).into_iter().flat_map(halves).flat_map(halves) {
            piece.run(&[&view], &mut [&mut out], &Serial, |run| {
                let earlier = if run.accumulates() { run.output::<i32>()[0] } else { 0 };
                let total = earlier + run.input::<i32>(0).iter().sum::<i32>();
                let sum = if run.is_final() { -total } else { total };
                run.output().copy_from_slice(&[sum]);
            })?;
        }
        expected.iter_mut().for_each(|sum| *sum = -*sum);
        prop_assert_eq!(ours, expected);
    }

    #[test]
    fn a_position_counts_in_row_major_order_through_the_reduced_axes(
        shape in shapes(), keys in [keys(), keys()]
    ) {
        prop_assume!(!shape.contains(&0));
        let input = Placement::new(&shape, &keys[0], READ);
        let (kept, axes): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|&at| keys[1][at] < 128);
        let values = input.values();
        let view = input.view(&values);
        let layout = Reduction::ArgMin.output_layout(&view, &axes, false)?;
        let mut ours = vec![0i64; layout.len()];
        let mut out = ViewMut::new(&mut ours, layout.shape())?;
        strided::reduce(Reduction::ArgMin, &view, &axes, &mut out, &Serial)?;
        let rows = contents(&view.permute(&[kept, axes].concat())?);
        let first_least = |row: &[i32]| (0..row.len()).min_by_key(|&at| row[at]).unwrap() as i64;
        let expected: Vec<_> = rows.chunks(rows.len() / ours.len()).map(first_least).collect();
        prop_assert_eq!(ours, expected);
    }

    #[test]
    fn offsets_and_parts_of_a_plan_cover_its_workloads(
        shape in shapes(), keys in [keys(), keys(), keys()]
    ) {
        let (input, axes, output, mut sums) = sums(&shape, &keys);
        let values = input.values();
        let view = input.view(&values);
        let out = output.view_mut(&mut sums);
        let plan = Plan::reduction(&[&view], &[&out], &axes, AllSame)?;
        let whole = walk(&plan);
        let offsets = input.places().into_iter().map(|at| 4 * (at as isize - input.first as isize));
        prop_assert_eq!(sorted(whole.iter().map(|at| at[0]).collect()), sorted(offsets.collect()));
        prop_assert_eq!(plan.output_elements(), output.places().len());

        let elements = (0..plan.output_elements()).map(|at| walk(&plan.output_element(at)));
        let elements: Vec<_> = elements.collect();
        prop_assert!(elements.iter().all(|part| part.iter().all(|at| at[1] == part[0][1])));
        prop_assert_eq!(&elements.concat(), &whole);
        if let Some(&len) = plan.shape().first() {
            let parts = [0..len / 3, len / 3..len].map(|range| walk(&plan.narrow(0, range)));
            prop_assert_eq!(sorted(parts.concat()), sorted(whole));
        }
    }
}

fn contents(view: &View<'_>) -> Vec<i32> {
    let mut values = vec![0; view.len()];
    strided::copy(view, &mut ViewMut::new(&mut values, view.shape()).unwrap(), &Serial).unwrap();
    values
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: strewn::Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn views_permute_slice_and_broadcast() -> Result<(), Error> {
    let view = View::new(&[0, 1, 2, 3, 4, 5], &[2, 3])?;
    assert_eq!(contents(&view.permute(&[1, 0])?), [0, 3, 1, 4, 2, 5]);
    assert_eq!(contents(&view.slice(1, 0..3, -2)?), [2, 0, 5, 3]);
    assert_eq!(contents(&view.slice(1, 1..3, isize::MIN)?.broadcast(&[2, 2])?), [2, 2, 5, 5]);
    assert!(view.slice(0, 1..2, 1)?.is_contiguous() && view.slice(1, 3..3, -1)?.is_contiguous());
    assert!(!view.slice(1, 0..2, 1)?.is_contiguous() && !view.permute(&[1, 0])?.is_contiguous());

    let mut values = [0; 6];
    let mut out = ViewMut::new(&mut values, &[2, 3])?;
    strided::fill(&mut out.reborrow().permute(&[1, 0])?.slice(0, 1..2, 1)?, 7.9, &Serial);
    strided::unary_in_place(Unary::Negative, &mut out, &Serial)?;
    assert_eq!(values, [0, -7, 0, 0, -7, 0]);
    Ok(())
}

#[test]
fn a_view_must_stay_inside_its_buffer_and_an_output_apart_from_itself() -> Result<(), Error> {
    let mut data = [0i32; 6];
    assert_refused(View::new(&data, &[7]), "6 values do not have shape [7]");
    assert_refused(View::with_strides(&data, 1, &[2, 3], &[3, 1]), "does not stay inside 24 bytes");
    assert_refused(View::with_strides(&data, 1, &[3], &[-1]), "does not stay inside");
    assert_refused(View::with_strides(&data, usize::MAX, &[], &[]), "does not stay inside");
    assert_refused(View::with_strides(&data, 0, &[2], &[isize::MAX]), "overflow");
    assert_refused(View::with_strides(&data, 0, &[2], &[]), "differ in length");
    assert_refused(View::new(&data, &[usize::MAX, 2, 0]), "overflows");
    assert_refused(View::new(&data[..1], &[1; 33]), "more than 32 axes");
    assert_refused(ViewMut::with_strides(&mut data, 0, &[2, 3], &[0, 1]), "overlaps itself");
    assert_refused(ViewMut::with_strides(&mut data, 0, &[2, 3], &[2, 1]), "overlaps itself");
    assert_refused(ViewMut::with_strides(&mut [0; 13], 0, &[4, 3], &[2, 3]), "overlaps itself");
    assert_refused(View::from_bytes(&[1, 2], 0, Layout::contiguous(DType::Bool, &[2])?), "neither");

    let view = View::new(&data, &[2, 3])?;
    assert_refused(view.permute(&[0, 0]), "repeated");
    assert_refused(view.permute(&[1]), "misses an axis");
    assert_refused(view.slice(2, 0..1, 1), "shape [2, 3] has no axis 2");
    assert_refused(view.slice(1, 0..4, 1), "0..4 is outside axis 1");
    assert_refused(view.slice(1, 0..1, 0), "step");
    assert_refused(view.broadcast(&[3, 3]), "[2, 3] does not broadcast to shape [3, 3]");
    Ok(())
}

#[test]
fn unaligned_big_endian_records_are_read() -> Result<(), Error> {
    let layout =
        Layout::new(DType::I16, &[2], &[3])?.with_swapped_bytes(cfg!(target_endian = "little"));
    assert_eq!(contents(&View::from_bytes(&[9, 1, 2, 9, 255, 254], 1, layout)?), [258, -2]);
    Ok(())
}

#[test]
fn axes_are_ordered_and_merged() -> Result<(), Error> {
    let transposed = Layout::new(DType::F32, &[4, 1, 5, 6], &[4, 0, 16, 80])?;
    let plan = Plan::new(&[&transposed], &[&transposed], AllSame)?;
    assert_eq!((plan.shape(), plan.strides(Input(0))), (vec![120], vec![4]));

    let row = Layout::contiguous(DType::F32, &[6])?;
    let plan = Plan::reduction(&[&transposed], &[&row], &[0, 1, 2], AllSame)?;
    assert_eq!((plan.shape(), plan.strides(Output(0))), (vec![20, 6], vec![0, 4]));
    Ok(())
}

#[test]
fn a_plan_checks_its_operands() -> Result<(), Error> {
    let [a, b, flags] =
        [DType::F32, DType::I8, DType::Bool].map(|it| Layout::contiguous(it, &[2]).unwrap());
    let allowed = |inputs: &[&Layout], out| {
        [Unchecked, AllSame, InputsSame, InputsSameBoolOutput]
            .map(|it| Plan::new(inputs, &[out], it).is_ok())
    };
    assert_eq!(allowed(&[&a, &a], &a), [true, true, true, false]);
    assert_eq!(allowed(&[&a, &a], &flags), [true, false, true, true]);
    assert_eq!(allowed(&[&a, &b], &flags), [true, false, false, false]);
    assert_refused(Plan::new(&[&a; 11], &[], Unchecked), "up to 10 inputs");
    assert_refused(Plan::new(&[], &[&a; 3], Unchecked), "2 outputs");
    assert_refused(Plan::reduction(&[&a], &[&a], &[0], Unchecked), "reducing shape [2] gives [1]");
    let other = View::new(&[0.0f32; 3], &[3])?;
    assert_refused(
        Plan::new(&[&a], &[], Unchecked)?.run(&[&other], &mut [], &Serial, |_| ()),
        "plan is for",
    );
    Ok(())
}

#[test]
#[should_panic(expected = "the operand is uint8, not float64")]
fn a_run_gives_an_operand_only_in_its_own_type() {
    let view = View::scalar(&1u8);
    let plan = Plan::new(&[&view], &[], Unchecked).unwrap();
    plan.run(&[&view], &mut [], &Serial, |run| _ = run.input::<f64>(0)).unwrap();
}

#[test]
fn ten_inputs_and_two_outputs_run_in_long_slices_on_threads() -> Result<(), Error> {
    let values: Vec<i32> = (0..300_000).collect();
    let points = View::new(&values, &[100_000, 3])?;
    let shift = View::new(&values[..3], &[3])?;
    let mut sums = vec![0i64; values.len()];
    let mut flags = vec![false; values.len()];
    let mut first = ViewMut::new(&mut sums, points.shape())?;
    let mut second = ViewMut::new(&mut flags, points.shape())?;
    let inputs: [_; 10] = std::array::from_fn(|at| if at == 0 { &points } else { &shift });
    let plan = Plan::new(&inputs.map(View::layout), &[&first, &second], InputsSame)?;
    let runs = AtomicUsize::new(0);
    plan.run(&inputs, &mut [&mut first, &mut second], &ThreadPool::new(3)?, |run| {
        runs.fetch_add(1, Relaxed);
        let inputs: [&[i32]; 10] = std::array::from_fn(|input| run.input(input));
        let (sums, flags) = run.outputs::<i64, bool>();
        for at in 0..sums.len() {
            sums[at] = inputs.iter().map(|input| i64::from(input[at])).sum();
            flags[at] = sums[at] % 2 == 0;
        }
    })?;
    assert!((0..).zip(&sums).all(|(at, &sum)| sum == at + 9 * (at % 3)));
    assert!(sums.iter().zip(flags).all(|(sum, flag)| flag == (sum % 2 == 0)));
    assert!(runs.into_inner() < 300);
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_plan_splits_until_its_offsets_fit_32_bits() -> Result<(), Error> {
    let input = Layout::contiguous(DType::F32, &[1 << 31, 3])?;
    let plan =
        Plan::reduction(&[&input], &[&Layout::contiguous(DType::F32, &[3])?], &[0], AllSame)?;
    assert!(!plan.fits_32_bits());
    assert_eq!(plan.offset(Input(0), plan.workloads() - 1), (12 << 31) - 4);
    let pieces = plan.split_to_32_bits().collect::<Vec<_>>();
    let mut next = 0;
    for (number, piece) in pieces.iter().enumerate() {
        let [first, last] = [0, piece.workloads() - 1].map(|at| piece.offset(Input(0), at));
        assert!(first == next && i32::try_from(last - first).is_ok());
        assert_eq!(
            (piece.accumulates(), piece.is_final()),
            (number > 0, number == pieces.len() - 1)
        );
        next = last + 4;
    }
    assert_eq!((pieces.len(), next), (16, 12 << 31));
    Ok(())
}

#[test]
fn bfloat16_is_computed_wide_and_rounded_once() -> Result<(), Error> {
    let values: Vec<_> = (0..1000).map(|at| bf16::from_f32(at as f32 / 7.0)).collect();
    let view = View::new(&values, &[1000])?;
    let mut results = vec![bf16::ZERO; 1000];
    let mut out = ViewMut::new(&mut results, &[1000])?;
    strided::binary(Binary::Multiply, &view, &view.slice(0, 0..1000, -1)?, &mut out, &Serial)?;
    assert!(results.iter().enumerate().all(|(at, &it)| it == values[at] * values[999 - at]));

    let mut out = ViewMut::new(&mut results[..1], &[])?;
    strided::reduce(Reduction::Sum, &view, &[0], &mut out, &Serial)?;
    assert_eq!(results[0], bf16::from_f64(values.iter().map(|it| it.to_f64()).sum()));

    // Just above a tie, by less than `f32` can hold.
    strided::fill(&mut ViewMut::new(&mut results[..1], &[])?, (1 << 30) + (1 << 22) + 1, &Serial);
    assert_eq!(results[0].to_f32(), ((1 << 30) + (1 << 23)) as f32);
    Ok(())
}

#[test]
fn integers_wrap_between_all_widths_and_signs() -> Result<(), Error> {
    let wrap = |value: i64, dtype: DType| {
        let spare = 64 - 8 * dtype.size();
        let top = value << spare;
        if dtype.is_signed() { top >> spare } else { (top as u64 >> spare) as i64 }
    };
    let integers = DType::ALL.into_iter().filter(|&it| !it.is_float() && it != DType::Bool);
    for (first, second) in integers.clone().flat_map(|a| integers.clone().map(move |b| (a, b))) {
        let value = -0x1234_5678_1a2b_3c4d_i64;
        let mut bytes = [[0; 8]; 2];
        let mut result = [0i64];
        let [a, b] = &mut bytes;
        let mut a = ViewMut::from_bytes(a, 0, Layout::contiguous(first, &[])?)?;
        let mut b = ViewMut::from_bytes(b, 0, Layout::contiguous(second, &[])?)?;
        strided::fill(&mut a, value, &Serial);
        strided::copy(&a.view(), &mut b, &Serial)?;
        strided::copy(&b.view(), &mut ViewMut::new(&mut result, &[])?, &Serial)?;
        assert_eq!(result, [wrap(wrap(value, first), second)], "{first} to {second}");
    }
    Ok(())
}

#[test]
fn an_executor_may_claim_any_number_of_threads() -> Result<(), Error> {
    struct Claims(usize);
    impl Executor for Claims {
        fn threads(&self) -> usize {
            self.0
        }
        fn run(&self, _: usize, work: &(dyn Fn() + Sync)) {
            work();
        }
    }
    for threads in [0, usize::MAX] {
        let mut values = vec![0u8; 300_000];
        strided::fill(&mut ViewMut::new(&mut values, &[300_000])?, 1, &Claims(threads));
        assert!(!values.contains(&0));
    }
    Ok(())
}

#[test]
fn operations_refuse_other_types() -> Result<(), Error> {
    let integer = View::scalar(&1);
    let mut result = [0];
    let out = &mut ViewMut::new(&mut result, &[])?;
    assert_refused(
        strided::binary(Binary::Add, &integer, &View::scalar(&1.0), out, &Serial),
        "int32 and float64",
    );
    assert_refused(strided::unary(Unary::Sqrt, &integer, out, &Serial), "sqrt gives float64");
    Ok(())
}

#[test]
fn a_selection_serves_any_array_of_its_layout() -> Result<(), Error> {
    let mut values = [0, 1, 2, 3, 4, 5];
    let mut picked = [0; 2];
    let mut array = ViewMut::new(&mut values, &[2, 3])?;
    let rows = View::new(&[-1i8], &[1])?;
    let columns = View::new(&[true, false, true], &[3])?;
    let selection =
        Selection::new(&array, &[Selector::Indices(&rows), Selector::Mask(&columns)], &Serial)?;
    let mut out = ViewMut::new(&mut picked, selection.shape())?;
    selection.get(&View::new(&[0, 10, 20, 30, 40, 50], &[2, 3])?, &mut out, &Serial)?;
    assert_refused(selection.get(&columns, &mut out, &Serial), "the selection is for int32 [2, 3]");
    selection.set(&mut array, &out.view(), &Serial)?;
    assert_eq!(values, [0, 1, 2, 30, 4, 50]);
    Ok(())
}
