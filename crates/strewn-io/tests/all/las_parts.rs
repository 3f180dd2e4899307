//! LAS and LAZ in parts, against the same files read and written whole.

use std::fs;
use std::path::{Path, PathBuf};

use strewn::exec::{Executor, Serial, ThreadPool};
use strewn_io::{Attribute, Cloud, WriteOptions};

use crate::files::{open, read, scratch, taken};

/// Two whole chunks of LAZ, and some of a third.
const POINTS: usize = 101_234;

fn written(name: &str, cloud: &Cloud<'_>) -> PathBuf {
    strewn_io::write(scratch(name), cloud, &WriteOptions::default(), &Serial).unwrap();
    scratch(name)
}

/// Only its last points lack a position, or have an intensity that is no whole number.
fn survey(points: usize) -> Cloud<'static> {
    let noise = |row: usize, modulus: usize| (row * 7919 % modulus) as f64;
    let position = |row| [row as f64 / 100.0, noise(row, 1013) / 100.0, noise(row, 97) / 100.0];
    let mut positions: Vec<_> = (0..points).map(position).collect();
    positions[points - 2] = [f64::NAN; 3];
    let mut cloud = Cloud::new(positions);
    let names = ["intensity", "gps_time", "user_data", "withheld", "red", "nir", "depth"];
    for (name, modulus) in names.into_iter().zip([251, 700_001, 13, 2, 509, 53, 89]) {
        let mut values: Vec<_> = (0..points).map(|row| noise(row, modulus)).collect();
        values[points - 1] += if name == "intensity" { 0.5 } else { 0.0 };
        cloud.set_attribute(Attribute::from_values(name, 1, &values).unwrap()).unwrap();
    }
    cloud
}

fn label(cloud: &mut Cloud<'_>) {
    let heights = || cloud.positions().iter().map(|position| position[2]);
    let classes: Vec<u8> = heights().map(|height| if height > 0.5 { 6 } else { 2 }).collect();
    let scores: Vec<f32> = heights().map(|height| height as f32).collect();
    cloud.set_attribute(Attribute::from_values("classification", 1, &classes).unwrap()).unwrap();
    cloud.set_attribute(Attribute::from_values("confidence", 1, &scores).unwrap()).unwrap();
}

fn labelled_in_parts(source: &Path, name: &str, rows: usize, exec: &dyn Executor) -> Vec<u8> {
    let mut reader = open(source);
    let path = scratch(name);
    let mut writer = strewn_io::create(&path, &WriteOptions::default()).unwrap();
    while let Some(mut part) = reader.next(rows, exec).unwrap() {
        assert!(part.len() < rows + 50_000);
        label(&mut part);
        writer.append(&part, exec).unwrap();
    }
    assert!(writer.finish(exec).unwrap().warnings().is_empty());
    taken(&path)
}

#[test]
fn parts_give_the_bytes_of_the_whole_at_any_size_and_thread_count() {
    let source = written("source.las", &survey(POINTS));
    let mut whole = read(&source);
    label(&mut whole);
    let pool = ThreadPool::new(2).unwrap();
    for name in ["labelled.las", "labelled.laz"] {
        let expected = taken(&written(name, &whole));
        for (rows, exec) in [(1, &Serial as &dyn Executor), (1, &pool), (60_000, &pool)] {
            assert!(labelled_in_parts(&source, name, rows, exec) == expected, "{name} by {rows}");
        }
    }
    fs::remove_file(source).unwrap();
}

#[test]
fn a_narrowed_reader_gives_the_same_values() {
    let path = written("narrow.laz", &survey(3000));
    let whole = read(&path);
    let reader = open(&path);
    let names = |cloud: &Cloud<'_>| -> Vec<_> {
        cloud.attributes().iter().map(|one| (one.name().to_owned(), one.dtype())).collect()
    };
    assert_eq!(names(&reader.schema()), names(&whole));
    assert_eq!((reader.summary().count, reader.summary().bounds), (3000, whole.bounds()));
    assert_eq!(reader.schema().las_point_format(), Some(8));
    let bits = |cloud: &Cloud<'_>| -> Vec<_> {
        cloud.positions().iter().map(|position| position.map(f64::to_bits)).collect()
    };
    for attribute in whole.attributes() {
        let mut reader = open(&path);
        reader.narrow(&[attribute.name()]);
        let part = reader.next(usize::MAX, &Serial).unwrap().unwrap();
        assert!(part.attributes() == std::slice::from_ref(attribute), "{attribute:?}");
        assert!(bits(&part) == bits(&whole) && part.omissions().is_empty());
    }
    fs::remove_file(path).unwrap();
}

#[test]
fn a_later_part_that_does_not_fit_is_refused() {
    let path = written("first.las", &Cloud::new(vec![[1.0; 3]]));
    let first = read(&path);
    fs::remove_file(path).unwrap();
    let with = |position: [f64; 3], name: &str, value: i32| {
        let mut part = first.derive(vec![position]);
        part.set_attribute(Attribute::from_values(name, 1, &[value]).unwrap()).unwrap();
        part
    };
    for (name, later, cause) in [
        ("user_data", with([1e12; 3], "user_data", 1), "a position does not fit"),
        ("user_data", with([f64::NAN; 3], "user_data", 1), "a position does not fit"),
        ("user_data", with([1.0; 3], "user_data", 300), "300 in 'user_data' does not fit"),
        ("user_data", with([1.0; 3], "other", 1), "differ in attributes"),
        ("classification", with([1.0; 3], "classification", 300), "point 1 has class 300"),
    ] {
        let mut writer = strewn_io::create(scratch("never.las"), &WriteOptions::default()).unwrap();
        writer.append(&with([1.0; 3], name, 1), &Serial).unwrap();
        let error = writer.append(&later, &Serial).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
