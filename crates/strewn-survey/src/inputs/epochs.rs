//! Keeps apart the surveys of one area, such as `2019/` and `2023/`, when they are labelled together.

use std::path::{PathBuf, absolute};

/// Each file's neighbours, where of several scans of one place only those count whose paths are the
/// most like its own. `same_place` lists each file's other scans.
pub(super) fn kept_apart(
    files: &[PathBuf],
    neighbours: &[Vec<usize>],
    same_place: &[Vec<usize>],
) -> Vec<Vec<usize>> {
    // A cluster's task gets absolute paths.
    let whole = |file: &PathBuf| absolute(file).unwrap_or_else(|_| file.clone()).into_os_string();
    let paths = Vec::from_iter(files.iter().map(|file| whole(file).into_encoded_bytes()));
    let has_better = |file: usize, other: usize| {
        let likeness = |scan: usize| likeness(&paths[file], &paths[scan]);
        let mut scans = same_place[other].iter().filter(|scan| neighbours[file].contains(scan));
        scans.any(|&scan| likeness(scan) > likeness(other))
    };
    let kept = |file: usize| {
        let is_kept = |&other: &usize| !has_better(file, other) && !has_better(other, file);
        neighbours[file].iter().copied().filter(is_kept).collect()
    };
    (0..files.len()).map(kept).collect()
}

/// The bytes that two paths share at their starts and at their ends.
fn likeness(a: &[u8], b: &[u8]) -> usize {
    let starts = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    starts + a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
