//! Damaged files of every kind end in a cloud or in a one-line error, never in a panic.

use std::fs;

use strewn::exec::Serial;
use strewn_io::{Attribute, Cloud, Encoding, ReadOptions, WriteOptions};

use crate::files::{read, scratch, taken};

/// What is likely to upset a parser of text, or of counts.
const TOKENS: [&[u8]; 20] = [
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b",",
    b";",
    b"\"",
    b"#",
    b"-",
    b".",
    b"0",
    b"4294967295",
    b"18446744073709551615",
    b"1e999",
    b"nan",
    b"\xe2\x88\x92",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"list uint ",
];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit.max(1) as u64) as usize
    }

    fn mutate(&mut self, file: &mut Vec<u8>) {
        // Headers are small, and most of a reader's decisions are made there.
        let reach = [file.len(), file.len().min(400)][self.below(2)];
        let at = self.below(reach);
        let token = TOKENS[self.below(TOKENS.len())];
        let end = |len: usize| file.len().min(at + len);
        let (range, new) = match self.below(8) {
            0 => (at..file.len(), vec![]),
            1 => (at..end(1 + self.below(20)), vec![]),
            2 => (at..at, token.to_vec()),
            3 => (at..at, file[at..end(self.below(60))].to_vec()),
            4 | 5 => (at..end(token.len()), token.to_vec()),
            _ => (at..end(1), vec![self.below(256) as u8]),
        };
        file.splice(range, new);
    }
}

fn written(name: &str, encoding: Option<Encoding>) -> Vec<u8> {
    let positions = (0..12).map(|row| [770_500.25 + f64::from(row), -0.5, f64::from(row * row)]);
    let mut cloud = Cloud::new(positions.collect::<Vec<_>>());
    let bytes: Vec<u8> = (0..24).collect();
    let mut columns = vec![Attribute::from_values("intensity", 1, &[0.5f32; 12])];
    if !name.ends_with(".bin") {
        let names = ["red", "green", "blue", "classification", "gps_time"];
        columns.extend(names.map(|name| Attribute::from_values(name, 1, &bytes[..12])));
        columns.push(Attribute::from_values("pair", 2, &bytes));
    }
    columns.into_iter().for_each(|column| cloud.set_attribute(column.unwrap()).unwrap());
    let path = scratch(name);
    let mut options = WriteOptions::default();
    options.encoding = encoding;
    if name.starts_with("legacy") {
        // The header of a file that is relabelled as LAS 1.2 lends its version to the next.
        let mut donor = written("donor.las", None);
        (donor[25], donor[104], donor[107]) = (2, 2, 12);
        donor[100] = 0;
        fs::write(&path, donor).unwrap();
        cloud.metadata = read(&path).metadata;
    }
    strewn_io::write(&path, &cloud, &options, &Serial).unwrap();
    taken(&path)
}

/// Set `STREWN_MUTATIONS` to try more.
fn survives_mutation(name: &str, original: &[u8]) {
    let rounds = std::env::var("STREWN_MUTATIONS").map_or(600, |count| count.parse().unwrap());
    let path = scratch(name);
    let copy = scratch(&format!("copy-{name}"));
    let read = |file: &[u8]| {
        fs::write(&path, file).unwrap();
        strewn_io::read(&path, &ReadOptions::default(), &Serial)
    };
    assert!(!read(original).unwrap().is_empty());
    let mut refused = 0;
    for seed in 0..rounds {
        let mut random = Random(seed);
        let mut file = original.to_vec();
        (0..=random.below(3)).for_each(|_| random.mutate(&mut file));
        match read(&file) {
            Err(error) => {
                assert_eq!(error.to_string().lines().count(), 1, "seed {seed}: {error}");
                refused += 1;
            }
            // A writer must cope with whatever metadata a reader accepted.
            Ok(cloud) if seed % 16 == 0 => {
                if strewn_io::write(&copy, &cloud, &WriteOptions::default(), &Serial).is_ok() {
                    fs::remove_file(&copy).unwrap();
                }
            }
            Ok(cloud) => assert!(cloud.attributes().iter().all(|held| held.rows() == cloud.len())),
        }
    }
    assert!(0 < refused && refused < rounds, "{refused} of {rounds} were refused");
    fs::remove_file(path).unwrap();
}

#[test]
fn las_and_laz() {
    for name in ["new.las", "new.laz", "legacy.las", "legacy.laz"] {
        survives_mutation(name, &written(name, None));
    }
}

#[test]
fn ply() {
    for encoding in [Encoding::Ascii, Encoding::Binary, Encoding::BigEndian] {
        survives_mutation("cloud.ply", &written("cloud.ply", Some(encoding)));
    }
    let elements = "element face 1\nproperty list uchar uchar corners\nelement vertex 2\n\
        property uchar x\nproperty uchar y\nproperty uchar z\nproperty list char uchar views\nend_header\n";
    let ascii = format!("ply\nformat ascii 1.0\n{elements}3 0 1 0\n1 2 3 1 7\n4 5 6 2 8 9\n");
    let binary = format!("ply\nformat binary_big_endian 1.0\n{elements}\x03aba123\x017456\x0289");
    survives_mutation("mesh.ply", ascii.as_bytes());
    survives_mutation("mesh.ply", binary.as_bytes());
}

#[test]
fn pcd() {
    for encoding in [Encoding::Ascii, Encoding::Binary, Encoding::Compressed] {
        survives_mutation("cloud.pcd", &written("cloud.pcd", Some(encoding)));
    }
}

#[test]
fn sweeps() {
    for name in ["sweep.bin", "sweep.pcd.bin"] {
        survives_mutation(name, &written(name, None));
    }
}

#[test]
fn text() {
    for name in ["table.csv", "table.pts"] {
        survives_mutation(name, &written(name, None));
    }
    let saved =
        "\u{feff}Relevé;;;\r\nX;Y;Z;Note\r\n1.234,5;2;3;\"a \"\"b\"\"\nc\"\r\n\r\n4;5,5;-6;é\r\n";
    survives_mutation("saved.csv", saved.as_bytes());
    survives_mutation("bare.xyz", b"1.5 2 3 0 0 1\n4 5 6 0 1 0\n7 8 9 1 0 0\n");
}
