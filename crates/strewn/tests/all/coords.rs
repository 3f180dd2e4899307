//! Coordinate maps and kernel maps against hash maps and loops.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use strewn::coords::{CoordinateMap, KernelMap, Region, height_above_lowest, quantize};
use strewn::exec::{Executor, Serial, ThreadPool};
use strewn::{Error, Rows};

type Cloud = Vec<Vec<i32>>;

/// Clusters near zero or at the ends of `i32`, so that all three key widths occur.
fn clouds() -> impl Strategy<Value = (usize, Cloud)> {
    (1..=8usize, any::<bool>()).prop_flat_map(|(dimension, is_wide)| {
        let far = if is_wide { i32::MAX - 8 } else { 0 };
        let centre =
            prop::collection::vec(prop_oneof![Just(0), Just(far), Just(-far)], dimension + 1);
        let steps = prop::collection::vec(prop::collection::vec(-1..2i32, dimension + 1), 0..60);
        let cluster = (centre, steps).prop_map(|(centre, steps)| -> Cloud {
            steps.iter().map(|step| centre.iter().zip(step).map(|(a, b)| a + b).collect()).collect()
        });
        prop::collection::vec(cluster, 0..5)
            .prop_map(move |clusters| (dimension, clusters.concat()))
    })
}

fn rows_of(map: &CoordinateMap) -> Cloud {
    (0..map.len()).map(|row| map.coordinates().row(row).to_vec()).collect()
}

/// The distinct rows in order of first occurrence, and each row's number among them.
fn distinct(cloud: &[Vec<i32>]) -> (Cloud, Vec<u32>) {
    let mut numbers = HashMap::new();
    let mut rows = Vec::new();
    let inverse = cloud.iter().map(|row| {
        *numbers.entry(row).or_insert_with(|| {
            rows.push(row.clone());
            rows.len() as u32 - 1
        })
    });
    let inverse = inverse.collect();
    (rows, inverse)
}

fn insert(cloud: &[Vec<i32>], dimension: usize, exec: &dyn Executor) -> strewn::coords::Insertion {
    let flat = cloud.concat();
    let rows = Rows::new(&flat, cloud.len(), dimension + 1).unwrap();
    CoordinateMap::insert(rows, &vec![1; dimension], exec).unwrap()
}

fn moved(row: &[i32], offset: &[i32]) -> Vec<i32> {
    std::iter::once(row[0]).chain(row[1..].iter().zip(offset).map(|(a, b)| a + b)).collect()
}

fn sorted_pairs(map: &KernelMap) -> Vec<[u32; 3]> {
    let pairs = map.pairs(&Serial).unwrap();
    let triple = |at: usize| [pairs.offsets[at], pairs.sources[at], pairs.targets[at]];
    let mut triples: Vec<_> = (0..map.pair_count()).map(triple).collect();
    triples.sort_unstable();
    triples
}

fn check_kernel_map(
    source: &CoordinateMap,
    target: &CoordinateMap,
    region: &Region,
    exec: &dyn Executor,
) {
    let (numbers, targets): (HashMap<_, _>, _) =
        (rows_of(source).into_iter().zip(0..).collect(), rows_of(target));
    let mut expected = Vec::new();
    for (offset, step) in (0..).zip(region.offsets()) {
        for (row, site) in (0..).zip(&targets) {
            expected.extend(numbers.get(&moved(site, step)).map(|&found| [offset, found, row]));
        }
    }
    expected.sort_unstable();
    let map = KernelMap::between(source, target, region, exec).unwrap();
    assert_eq!(sorted_pairs(&map), expected);
    expected.iter_mut().for_each(|triple| triple.swap(1, 2));
    expected.sort_unstable();
    assert_eq!(sorted_pairs(&map.transposed(exec).unwrap()), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn insertion_keeps_first_occurrences_in_order((dimension, cloud) in clouds()) {
        let (rows, inverse) = distinct(&cloud);
        let inserted = insert(&cloud, dimension, &Serial);
        prop_assert_eq!(&rows_of(&inserted.map), &rows);
        prop_assert_eq!(&inserted.inverse, &inverse);
        let first = |row: &Vec<i32>| cloud.iter().position(|other| other == row).unwrap() as u32;
        prop_assert_eq!(inserted.unique, rows.iter().map(first).collect::<Vec<_>>());

        let flat = cloud.concat();
        let all = Rows::new(&flat, cloud.len(), dimension + 1)?;
        let kept = CoordinateMap::insert_keeping_rows(all, &vec![1; dimension], &Serial)?;
        prop_assert_eq!(&rows_of(&kept.map), &cloud);
        prop_assert_eq!(&kept.inverse, &cloud.iter().map(first).collect::<Vec<_>>());
        prop_assert_eq!(kept.map.find(all, &Serial)?, kept.inverse.iter().map(|&row| row as i32).collect::<Vec<_>>());
    }

    #[test]
    fn striding_floors_exactly((dimension, cloud) in clouds(), stride in 1..6i32) {
        let fine = insert(&cloud, dimension, &Serial).map;
        let floor = |row: &Vec<i32>| moved(row, &row[1..].iter().map(|v| -v.rem_euclid(stride)).collect::<Vec<_>>());
        let (cells, parents) = distinct(&rows_of(&fine).iter().map(floor).collect::<Cloud>());
        let coarse = fine.stride(&vec![stride; dimension], &Serial)?;
        prop_assert_eq!(rows_of(&coarse.map), cells);
        prop_assert_eq!(fine.stride_map(&coarse.map, &Serial)?, parents.iter().map(|&row| row as i32).collect::<Vec<_>>());
        prop_assert_eq!(coarse.inverse, parents);
    }

    #[test]
    fn kernel_maps_hold_exactly_the_pairs_that_exist(
        (dimension, cloud) in clouds(), sizes in prop::collection::vec(1..4i32, 8), spacing in 1..3i32,
    ) {
        let size: Vec<i32> = (0..dimension).map(|axis| if axis < 4 { sizes[axis] } else { 1 }).collect();
        let fine = insert(&cloud, dimension, &Serial).map;
        let spacing = vec![spacing; dimension];
        let coarse = fine.stride(&vec![2; dimension], &Serial)?.map;
        let keep: Vec<u8> = (0..fine.len()).map(|row| (row % 3) as u8).collect();
        let pruned = fine.prune(&keep, &Serial)?.0;
        for region in [Region::cube(&size, &spacing)?, Region::cross(&vec![3; dimension], &spacing)?] {
            for (source, target) in [(&fine, &fine), (&fine, &coarse), (&pruned, &fine)] {
                check_kernel_map(source, target, &region, &Serial);
            }
        }
    }

    #[test]
    fn expansion_goes_by_row_and_then_by_offset((dimension, cloud) in clouds()) {
        let map = insert(&cloud, dimension, &Serial).map;
        let ones = vec![1; dimension];
        let size: Vec<i32> = (0..dimension as i32).map(|axis| (3 - axis).max(1)).collect();
        let region = Region::cube(&size, &ones)?;
        let sites = |region: &Region| -> Cloud {
            rows_of(&map).iter().flat_map(|row| region.offsets().map(|step| moved(row, step))).collect()
        };
        prop_assert_eq!(rows_of(&map.expand_transposed(&region, &ones, &Serial)?), distinct(&sites(&region)).0);
        let mut on_grid = sites(&region.mirrored());
        on_grid.retain(|site| site[1..].iter().all(|value| value % 2 == 0));
        prop_assert_eq!(rows_of(&map.expand(&region, &vec![2; dimension], &Serial)?), distinct(&on_grid).0);
    }
}

#[test]
fn a_large_cloud_has_the_same_rows_and_pairs_on_threads() -> strewn::Result<()> {
    let cell = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    let cloud: Cloud = (0..70_000)
        .map(cell)
        .map(|b| vec![0, (b[7] / 3).into(), (b[5] / 4).into(), i32::from(b[3] / 16) - 9])
        .collect();
    let exec = &ThreadPool::new(7)?;
    let inserted = insert(&cloud, 3, exec);
    let (rows, inverse) = distinct(&cloud);
    assert_eq!((rows_of(&inserted.map), inserted.inverse), (rows, inverse));
    check_kernel_map(&inserted.map, &inserted.map, &Region::cube(&[2, 1, 3], &[1; 3])?, exec);
    Ok(())
}

#[test]
fn regions_list_their_offsets_in_the_documented_order() -> strewn::Result<()> {
    let flat = |region: Region| region.offsets().flatten().copied().collect::<Vec<_>>();
    assert_eq!(flat(Region::cube(&[3, 2], &[1, 4])?), [-1, 0, 0, 0, 1, 0, -1, 4, 0, 4, 1, 4]);
    assert_eq!(
        flat(Region::cross(&[5, 3], &[1, 1])?),
        [0, 0, 1, 0, 2, 0, -2, 0, -1, 0, 0, 1, 0, -1]
    );
    Ok(())
}

#[test]
fn limits_are_errors() -> strewn::Result<()> {
    let edge = insert(&[vec![0, i32::MIN], vec![0, i32::MAX]], 1, &Serial).map;
    let region = Region::cube(&[3], &[1])?;
    assert_eq!(KernelMap::between(&edge, &edge, &region, &Serial)?.pair_count(), 2);
    assert!(matches!(edge.expand_transposed(&region, &[1], &Serial), Err(Error::Overflow(_))));
    assert!(matches!(edge.stride(&[3], &Serial), Err(Error::Overflow(_))));
    assert!(matches!(edge.stride(&[0], &Serial), Err(Error::Argument(_))));
    assert!(matches!(Region::cube(&[5], &[i32::MAX]), Err(Error::Overflow(_))));
    assert!(matches!(Region::cube(&[41; 3], &[1; 3]), Err(Error::Argument(_))));
    assert!(matches!(Region::cube(&[1; 9], &[1; 9]), Err(Error::Shape(_))));
    assert!(matches!(
        quantize(Rows::new(&[0.0, f32::NAN], 1, 2)?, &[1], &Serial),
        Err(Error::Argument(_))
    ));
    assert!(matches!(
        quantize(Rows::new(&[0.0, 3e9], 1, 2)?, &[1], &Serial),
        Err(Error::Overflow(_))
    ));
    Ok(())
}

#[test]
fn heights_see_only_nearby_points() -> strewn::Result<()> {
    let points = [[6e6, 0.0, 5.0], [6e6 + 3.0, 0.0, 2.0], [6e6 + 9.0, 0.0, -7.0]];
    let heights = height_above_lowest(Rows::new(points.as_flattened(), 3, 3)?, 4.0, &Serial)?;
    assert_eq!(heights, [3.0, 0.0, 0.0]);
    Ok(())
}
