//! A piece of a cloud, with its context, is labelled as the whole cloud is.

use std::ops::ControlFlow;

use crate::networks::{Builder, Random, label};
use serde_json::json;
use strewn::exec::Serial;
use strewn_model::features::Cloud;
use strewn_model::{Error, Model, Request, Segmenter, Tiles};

/// Has each thing whose sums or rounding could follow the piece: a mean over many points, a
/// transposed layer that mirrors an earlier one, a stride that is no power of two, interpolation.
fn network() -> Model {
    let mut net = Builder::default();
    let coarse = net.add(json!({"op": "voxels", "inputs": [Builder::VOXELS], "stride": [3, 3, 3]}));
    let cube = net.cube([-1, 0, 1]);
    let mirrored = net.cube([1, 0, -1]);
    let first = net.convolution(Builder::MEANS, Builder::VOXELS, &cube);
    let down = net.convolution(first, coarse, &cube);
    let wide = net.cube([-3, 0, 3]);
    let deep = (0..3).fold(down, |input, _| net.convolution(input, coarse, &wide));
    let up = net.convolution(deep, Builder::VOXELS, &mirrored);
    let last = net.convolution(up, Builder::VOXELS, &mirrored);
    net.add(json!({"op": "interpolate", "inputs": [last, 0]}));
    net.finish()
}

/// A strip on a millimetre grid, which is very dense at one place.
fn strip(start: [f64; 3], dense: usize) -> Vec<[f64; 3]> {
    let mut random = Random::default();
    let point = |row: usize| {
        let (from, size) =
            if row.is_multiple_of(dense + 1) { (0.0, [150.0, 4.0, 2.0]) } else { (60.0, [1.0; 3]) };
        let at = [from, 0.0, 0.0];
        [0, 1, 2]
            .map(|axis| start[axis] + ((at[axis] + random.next() * size[axis]) * 1e3).round() / 1e3)
    };
    (0..4000 * (dense + 1)).map(point).collect()
}

#[test]
fn a_piece_with_its_context_has_the_bits_of_the_whole() {
    let model = network();
    let context = Segmenter::new(&model, Tiles::Automatic).unwrap().context().unwrap();
    assert!(context < 15.0, "{context}");
    for (start, dense) in [([-75.0, -2.0, -1.0], 0), ([770_300.0, -6e6, 20.0], 12)] {
        let positions = strip(start, dense);
        let whole = label(&model, Tiles::Whole, &positions, Request::default());
        for (from, to) in [(0.0, 7.3), (55.1, 61.9), (76.0, 80.2), (131.7, 151.0)] {
            let within = |row: usize, more: f64| {
                (from - more..=to + more).contains(&(positions[row][0] - start[0]))
            };
            let rows: Vec<_> = (0..positions.len()).filter(|&row| within(row, context)).collect();
            let piece: Vec<_> = rows.iter().map(|&row| positions[row]).collect();
            let wanted: Vec<_> = rows.iter().map(|&row| within(row, 0.0)).collect();
            let request = Request { wanted: Some(&wanted), ..Request::default() };
            for tiles in [Tiles::Automatic, Tiles::Size(4.0), Tiles::Whole] {
                let expected = rows.iter().map(|&row| whole[row].filter(|_| within(row, 0.0)));
                let found = label(&model, tiles, &piece, request);
                assert!(found.iter().any(Option::is_some));
                assert!(expected.eq(found), "{start:?}, from {from}, {tiles:?}");
            }
        }
    }
}

#[test]
fn hidden_points_are_as_good_as_absent() {
    let model = network();
    let mut positions = strip([0.0; 3], 0);
    let hidden: Vec<_> = (0..positions.len()).map(|row| row % 50 == 0).collect();
    positions.iter_mut().step_by(50).for_each(|position| position[2] -= 1.0);
    positions[0] = [1e30; 3];
    let shown: Vec<_> =
        (0..).zip(&positions).filter(|(row, _)| !hidden[*row]).map(|(_, at)| *at).collect();
    let mut clean = label(&model, Tiles::Automatic, &shown, Request::default()).into_iter();
    let request = Request { hidden: Some(&hidden), ..Request::default() };
    let expected =
        hidden.iter().map(|&is_hidden| if is_hidden { None } else { clean.next().unwrap() });
    assert!(expected.eq(label(&model, Tiles::Automatic, &positions, request)));
}

#[test]
fn a_class_and_its_confidence_follow_the_softmax() {
    let nan = f32::NAN;
    let inf = f32::INFINITY;
    let softmax = 1.0 / (2.0 + (-1f32).exp() + (-3f32).exp());
    for (scores, expected) in [
        ([1.0, 2.0, 2.0, -1.0], Some((1, softmax))),
        ([-inf, -inf, 5.0, 5.0], Some((2, 0.5))),
        ([0.0, -inf, 1.0, inf], Some((3, 1.0))),
        ([0.0, inf, 1.0, inf], None),
        ([-inf; 4], None),
        ([nan, 0.0, 1.0, 2.0], None),
        ([9.0, 0.0, 1.0, nan], None),
    ] {
        let mut net = Builder::default();
        let values = net.floats(&[4], scores.to_vec());
        net.add(json!({"op": "constant", "inputs": [Builder::VOXELS], "values": values}));
        let found = label(&net.finish(), Tiles::Automatic, &[[0.0; 3]], Request::default())[0];
        assert_eq!(found.map(|(class, _)| class), expected.map(|(class, _)| class), "{scores:?}");
        assert!(
            found.zip(expected).is_none_or(|((_, a), (_, b))| (a - b).abs() < 1e-6),
            "{scores:?}"
        );
    }
}

#[test]
fn work_stops_at_any_report_and_can_start_again() {
    let model = network();
    let positions = &strip([0.0; 3], 0)[..200];
    let mut segmenter = Segmenter::new(&model, Tiles::Whole).unwrap();
    let cloud = Cloud { positions, columns: &[] };
    let mut go_on = |_| ControlFlow::Continue(());
    let expected = segmenter.label(cloud, Request::default(), &mut go_on, &Serial).unwrap();
    for last in 1.. {
        let mut calls = 0;
        let mut progress = |_| {
            calls += 1;
            if calls == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        match segmenter.label(cloud, Request::default(), &mut progress, &Serial) {
            Err(error) => assert!(matches!(error, Error::Stopped) && calls == last),
            Ok(labels) => return assert!(last > 12 && calls < last && labels == expected),
        }
    }
}
