//! Window attention against a loop, and its gradients against that loop's differences.

use strewn::attention::{self, Attention, Gradients, Heads};
use strewn::exec::Serial;
use strewn::segment::Bounds;
use strewn::{Element, Float};

const WINDOWS: [usize; 4] = [0, 1, 18, 88];
const SHAPE: [usize; 3] = [88, 2, 5];
const LEN: usize = 88 * 2 * 5;
const SCALE: f64 = 0.7;

fn naive([queries, keys, values]: &[Vec<f64>; 3]) -> Vec<f64> {
    let [_, heads, width] = SHAPE;
    let mut out = vec![0.0; LEN];
    for (window, head) in WINDOWS.windows(2).flat_map(|ends| (0..heads).map(move |at| (ends, at))) {
        let starts = (window[0]..window[1]).map(|row| (row * heads + head) * width);
        for own in starts.clone() {
            let weight = |other: usize| {
                let score: f64 = (0..width).map(|at| queries[own + at] * keys[other + at]).sum();
                (SCALE * score).exp()
            };
            let total: f64 = starts.clone().map(weight).sum();
            for other in starts.clone() {
                let share = weight(other) / total;
                (0..width).for_each(|at| out[own + at] += share * values[other + at]);
            }
        }
    }
    out
}

fn check<T: Float + Element<Wide = T>>(tolerance: f64) -> strewn::Result<()> {
    let wave = |rate: f64| (0..LEN).map(|at| (at as f64 * rate).sin()).collect::<Vec<_>>();
    let narrow = |values: &Vec<f64>| values.iter().map(|&it| T::from_f64(it)).collect::<Vec<_>>();
    let exact = [1.3, 2.9, 0.37].map(wave);
    let slopes = wave(5.1);
    let direction = wave(0.83);
    let operands = exact.each_ref().map(narrow);
    let gradient = narrow(&slopes);
    fn heads<T: Element>(values: &[T]) -> strewn::Result<Heads<'_, T>> {
        Heads::new(values, SHAPE, [SHAPE[1] * SHAPE[2], SHAPE[2]])
    }
    let windows = &Bounds::new("ptr", &WINDOWS.map(|end| end as i64), SHAPE[0])?;
    let queries = heads(&operands[0])?;
    let keys = heads(&operands[1])?;
    let values = heads(&operands[2])?;
    let given = Attention { queries, keys, values, windows, key_windows: windows, scale: SCALE };

    let mut out = gradient.clone();
    let mut totals = gradient[..SHAPE[0] * SHAPE[1]].to_vec();
    attention::forward(given, &mut out, &mut totals, &Serial)?;
    for (ours, expected) in out.iter().zip(naive(&exact)) {
        assert!((ours.to_f64() - expected).abs() < tolerance);
    }

    let mut found = operands.clone();
    let [queries, keys, values] = &mut found;
    let gradients = Gradients { queries, keys, values };
    attention::backward(given, heads(&out)?, &totals, heads(&gradient)?, gradients, &Serial)?;
    for (operand, ours) in found.iter().enumerate() {
        let loss = |step: f64| -> f64 {
            let mut moved = exact.clone();
            moved[operand].iter_mut().zip(&direction).for_each(|(to, along)| *to += step * along);
            naive(&moved).iter().zip(&slopes).map(|(value, slope)| value * slope).sum()
        };
        let along: f64 = ours.iter().zip(&direction).map(|(a, b)| a.to_f64() * b).sum();
        assert!((along - (loss(1e-5) - loss(-1e-5)) / 2e-5).abs() < 30.0 * tolerance, "{operand}");
    }
    Ok(())
}

#[test]
fn attention_and_its_gradients_match_a_loop() -> strewn::Result<()> {
    check::<f32>(2e-6).and(check::<f64>(1e-9))
}
