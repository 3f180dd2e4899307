//! Convolution on the sphere against a naive loop, with any sparse tensor for psi.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use strewn::Error;
use strewn::exec::{Serial, ThreadPool};
use strewn::sphere::*;

/// A layer whose values are all small integers, so that every order of summation is exact.
#[derive(Debug)]
struct Case {
    psi: Psi,
    size: usize,
    direction: Direction,
    input: Shape,
    output: Shape,
    batch: usize,
    groups: usize,
    /// Input and output channels in a group.
    widths: (usize, usize),
}

fn integers(len: usize, salt: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * at / 3 + at * salt) % 5) as f32 - 2.0).collect()
}

fn cases() -> impl Strategy<Value = Case> {
    let grids = (1..6usize, 1..7usize, prop_oneof![1..20usize, 90..110usize], 1..4usize);
    let width = || prop_oneof![1..4usize, 7..24usize];
    let layer = (any::<bool>(), 1..11usize, 0..3usize, 1..3usize, (width(), width()));
    let entries = prop::collection::vec(any::<[u16; 3]>(), 0..120);
    let entries = (entries, any::<bool>());
    (grids, layer, entries).prop_map(
        |((rows, columns, period, ratio), layer, (entries, is_symmetric))| {
            let (is_forward, size, batch, groups, widths) = layer;
            let coarse = Shape { latitudes: rows, longitudes: period };
            let fine = Shape { latitudes: columns, longitudes: period * ratio };
            let bounds = [size, rows, columns * fine.longitudes];
            let place =
                |entry: &[u16; 3]| [0, 1, 2].map(|at| (entry[at] as usize % bounds[at]) as i64);
            let mut entries: BTreeMap<_, _> =
                entries.iter().map(place).zip(integers(120, 1)).collect();
            // Every third function is odd between east and west, and the others are even.
            for ([function, row, column], value) in
                entries.clone().into_iter().filter(|_| is_symmetric)
            {
                let around = fine.longitudes as i64;
                let image = column / around * around + (around - column % around) % around;
                let sign = if function % 3 == 1 { -1.0 } else { 1.0 };
                let value = if image == column && sign < 0.0 { 0.0 } else { value };
                entries.extend([
                    ([function, row, column], value),
                    ([function, row, image], sign * value),
                ]);
            }
            let axis = |axis: usize| entries.keys().map(|place| place[axis]).collect();
            let values = entries.values().map(|&value| value.into()).collect();
            let psi = Psi { functions: axis(0), rows: axis(1), columns: axis(2), values };
            let (direction, input, output) = match is_forward {
                true => (Direction::Forward, fine, coarse),
                false => (Direction::Transposed, coarse, fine),
            };
            Case { psi, size, direction, input, output, batch, groups, widths }
        },
    )
}

fn points(shape: Shape) -> usize {
    shape.latitudes * shape.longitudes
}

impl Case {
    /// Calls `visit(input, weight, output, psi)` for every term of the convolution.
    fn terms(&self, mut visit: impl FnMut(usize, usize, usize, f32)) {
        let psi = &self.psi;
        let (inputs, outputs) = self.widths;
        let period = self.input.longitudes.min(self.output.longitudes);
        let around = self.input.longitudes.max(self.output.longitudes);
        for (entry, step) in (0..psi.values.len() * period).map(|at| (at / period, at % period)) {
            let row = psi.rows[entry] as usize;
            let column = psi.columns[entry] as usize;
            let coarse = row * period + step;
            let fine = column / around * around + (column + step * around / period) % around;
            let is_forward = self.direction == Direction::Forward;
            let (from, to) = if is_forward { (fine, coarse) } else { (coarse, fine) };
            for plane in 0..self.batch * self.groups * outputs {
                for input in 0..inputs {
                    let pair = plane % (self.groups * outputs) * inputs + input;
                    visit(
                        (plane / outputs * inputs + input) * points(self.input) + from,
                        pair * self.size + psi.functions[entry] as usize,
                        plane * points(self.output) + to,
                        psi.values[entry] as f32,
                    );
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn convolution_and_weight_gradient_sum_every_term_once(case in cases()) {
        let Case { size, input, output, batch, groups, .. } = case;
        let inputs = groups * case.widths.0;
        let outputs = groups * case.widths.1;
        let x = integers(batch * inputs * points(input), 2);
        let gradient = integers(batch * outputs * points(output), 3);
        let weights = integers(outputs * case.widths.0 * size, 4);
        let bias = integers(outputs, 1);
        let biases = (0..gradient.len()).map(|at| bias[at / points(output) % outputs]);
        let mut y: Vec<f32> = biases.clone().collect();
        let mut of_weights = vec![0.0; weights.len()];
        case.terms(|from, weight, to, psi| {
            y[to] += psi * weights[weight] * x[from];
            of_weights[weight] += psi * gradient[to] * x[from];
        });

        let exec = &ThreadPool::new(3)?;
        let taps = Taps::new(case.psi.indices(), size, input, output, case.direction, exec)?;
        let stencil = Stencil::new(taps.view(), &case.psi.values, size, input, output, exec)?;
        let x = Fields::new(&x, batch, inputs, input)?;
        let mut found = vec![f32::NAN; y.len()];
        let out = FieldsMut::new(&mut found, batch, outputs, output)?;
        convolve(x, &weights, Some(&bias), groups, &stencil, out, exec)?;
        prop_assert!(found == y);
        let gradient = Fields::new(&gradient, batch, outputs, output)?;
        let mut found = vec![f32::NAN; weights.len()];
        weight_gradient(x, gradient, groups, &stencil, &mut found, exec)?;
        prop_assert!(found == of_weights);

        let mut both = (vec![f32::NAN; y.len()], vec![f32::NAN; weights.len()]);
        let out = FieldsMut::new(&mut both.0, batch, outputs, output)?;
        convolve_and_weight_gradient(x, &weights, gradient, groups, &stencil, out, &mut both.1, exec)?;
        both.0.iter_mut().zip(biases).for_each(|(value, bias)| *value += bias);
        prop_assert!(both == (y, of_weights));
    }
}

const SHAPE: Shape = Shape { latitudes: 2, longitudes: 3 };

fn stencil(starts: &[u32], sources: &[u32], entries: &[u32]) -> Result<Stencil<f32>, Error> {
    Stencil::new(Taps { starts, sources, entries }, &[1.0, 2.0], 1, SHAPE, SHAPE, &Serial)
}

#[test]
fn taps_that_would_read_out_of_bounds_are_refused() {
    assert!(stencil(&[0, 1, 2], &[0, 5], &[1, Taps::ABSENT]).is_ok());
    for bad in [
        stencil(&[0, 2], &[0, 5], &[0, 1]),
        stencil(&[0, 3, 2], &[0, 5], &[0, 1]),
        stencil(&[0, 1, 3], &[0, 5], &[0, 1]),
        stencil(&[0, 1, 2], &[0, 6], &[0, 1]),
        stencil(&[0, 1, 2], &[0, 5], &[0]),
        stencil(&[0, 1, 2], &[0, 5], &[0, 2]),
    ] {
        assert!(matches!(bad, Err(Error::Argument(_))), "{bad:?}");
    }
}

#[test]
fn operands_that_do_not_fit_the_stencil_are_refused() -> Result<(), Error> {
    let stencil = stencil(&[0, 1, 2], &[0, 5], &[0, 1])?;
    let run = |shape, batch, weights: &[f32], bias: &[f32], groups| {
        let mut out = [0.0f32; 12];
        let out = FieldsMut::new(&mut out, batch, 2 / batch, SHAPE)?;
        convolve(
            Fields::new(&[0.0; 6], 1, 1, shape)?,
            weights,
            Some(bias),
            groups,
            &stencil,
            out,
            &Serial,
        )
    };
    let two = &[0.0; 2];
    let turned = Shape { latitudes: 3, longitudes: 2 };
    run(SHAPE, 1, two, two, 1)?;
    for (bad, message) in [
        (run(turned, 1, two, two, 1), "the input is 3 x 2, but must be 2 x 3"),
        (run(SHAPE, 2, two, two, 1), "the input has 1 samples, but the output 2"),
        (run(SHAPE, 1, &[0.0], two, 1), "1 weights are not of shape (2, 1, 1)"),
        (run(SHAPE, 1, two, &[0.0], 1), "the bias has 1 channels, but needs 2"),
        (run(SHAPE, 1, two, two, 2), "2 groups do not divide 1 input and 2 output channels"),
    ] {
        assert_eq!(bad.unwrap_err().to_string(), message);
    }
    Ok(())
}

#[test]
fn a_psi_beyond_the_limit_is_refused_before_it_is_sampled() -> Result<(), Error> {
    let shape = Shape { latitudes: 721, longitudes: 14_400 };
    let grid = &Grid::new(Quadrature::ClenshawCurtis, shape, &Serial)?;
    let basis = &Basis::zernike(3)?;
    let direction = Direction::Forward;
    let normalization = Normalization::None;
    let filter = Filter { basis, cutoff: 3.0, normalization, direction, input: grid, output: grid };
    assert!(filter.footprint()? > 1 << 40);
    assert!(matches!(filter.sample(&Serial), Err(Error::Overflow(_))));
    Ok(())
}
