//! Files that are read and written a part at a time.

use std::fs;
use std::path::PathBuf;

use strewn::exec::Serial;
use strewn_io::{Attribute, Cloud, WriteOptions};

use crate::files::{open, read, scratch};

fn folder(name: &str) -> PathBuf {
    let path = scratch(name);
    fs::create_dir_all(&path).unwrap();
    path
}

/// Its first rows alone would pass for 8-bit colours.
fn cloud() -> Cloud<'static> {
    let mut cloud = Cloud::new((0..50).map(|row| [f64::from(row), 0.5, 2.0]).collect::<Vec<_>>());
    let values: Vec<u16> = (0..50).map(|row| row * row).collect();
    for name in ["red", "green", "blue"] {
        cloud.set_attribute(Attribute::from_values(name, 1, &values).unwrap()).unwrap();
    }
    cloud
}

#[test]
fn parts_give_the_same_file_as_the_whole() {
    let folder = folder("parts");
    let write = WriteOptions::default();
    for (from, to) in
        [("las", "ply"), ("csv", "laz"), ("ply", "pcd"), ("pcd", "csv"), ("laz", "las")]
    {
        let [source, whole, parts] = [("source", from), ("whole", to), ("parts", to)]
            .map(|(stem, extension)| folder.join(stem).with_extension(extension));
        strewn_io::write(&source, &cloud(), &write, &Serial).unwrap();
        let all = read(&source);
        let report = strewn_io::write(&whole, &all, &write, &Serial).unwrap();

        let mut reader = open(&source);
        let mut writer = strewn_io::create(&parts, &write).unwrap();
        assert_eq!(reader.summary().count, 50);
        while let Some(part) = reader.next(7, &Serial).unwrap() {
            writer.append(&part, &Serial).unwrap();
        }
        assert!(!parts.exists());
        assert_eq!(writer.finish(&Serial).unwrap(), report);
        assert_eq!(fs::read(parts).unwrap(), fs::read(whole).unwrap(), "{from} to {to}");
    }
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn an_output_is_judged_before_the_work() {
    fn is_send<T: Send>() {}
    is_send::<(strewn_io::Reader, strewn_io::Writer)>();
    let folder = folder("outputs");
    let source = folder.join("a.pcd");
    fs::write(&source, "FIELDS x y z\nPOINTS 1\nDATA ascii\n1 2 3\nsigned").unwrap();
    let reader = open(&source);
    let check = |name: &str| reader.check_output(folder.join(name), &WriteOptions::default());
    check("b.pcd").unwrap();
    assert!(check("./a.pcd").unwrap_err().to_string().contains("would lose the text 'signed'"));
    assert!(check("no/b.pcd").unwrap_err().to_string().contains("folder does not exist"));
    assert!(check(&format!("{}.pcd", "n".repeat(300))).is_err());
    assert!(strewn_io::check_writable(&folder).is_err());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    drop(reader);
    fs::remove_dir_all(folder).unwrap();
}
