//! Coordinate systems, as programs really write them.

use strewn_io::{CoordinateSystem, Unit};

const NAD83: &str = r#"GEOGCS["NAD83",DATUM["North_American_Datum_1983",
    SPHEROID["GRS 1980",6378137,298.257222101]],PRIMEM["Greenwich",0],UNIT["degree",0.01745329]]"#;
const US_FOOT: &str = "US survey foot";

fn wkt(text: &str) -> CoordinateSystem {
    CoordinateSystem::from_wkt(text).expect(text)
}

fn projected(meridian: &str, rest: &str) -> String {
    let projection = r#"PROJECTION["Transverse_Mercator"],PARAMETER["central_meridian","#;
    format!(r#"PROJCS["Grid",{NAD83},{projection}{meridian}],{rest}]"#)
}

fn geotiff(keys: &[(u16, u16)]) -> CoordinateSystem {
    let entries = keys.iter().flat_map(|&(key, value)| [key, 0, 1, value]);
    let words = [1, 1, 0, keys.len() as u16].into_iter().chain(entries);
    let bytes: Vec<u8> = words.flat_map(u16::to_le_bytes).collect();
    CoordinateSystem::from_geotiff(&bytes, &[], &[]).unwrap()
}

fn units(system: &CoordinateSystem) -> [String; 2] {
    [system.horizontal_unit(), system.vertical_unit()].map(Unit::to_string)
}

#[test]
fn units_are_found_in_every_dialect_of_wkt() {
    let feet = projected("-75", r#"UNIT["Foot_US",0.3048006096012192]"#);
    let height = r#"VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["Meter",1]]"#;
    let axes = r#"PROJCRS["Grid",BASEGEOGCRS["NAD83",ANGLEUNIT["degree",0.01745]],
        CONVERSION["TM",PARAMETER["False easting",5,LENGTHUNIT["metre",1]]],CS[Cartesian,2],
        AXIS["easting (X)",east,LENGTHUNIT["foot",0.3048]],AXIS["(Y)",north,LENGTHUNIT["foot",0.3048]]]"#;
    let three = r#"GEODCRS["WGS 84",CS[ellipsoidal,3],AXIS["lat",north,ANGLEUNIT["degree",0.017]],
        AXIS["lon",east,ANGLEUNIT["degree",0.017]],AXIS["h",up,LENGTHUNIT["metre",1]]]"#;
    let nested = r#"UNIT["metre",1],VERTCS["NAVD88",UNIT["US survey foot",1.0]]"#;
    for (text, expected) in [
        (NAD83.to_owned(), ["degree", "unknown"]),
        (feet.clone(), [US_FOOT, "unknown"]),
        (feet.replace('[', " (").replace(']', ")").to_lowercase(), [US_FOOT, "unknown"]),
        (format!(r#"COMPD_CS["Both",{feet},{height}]"#), [US_FOOT, "metre"]),
        (format!("{feet},{height}"), [US_FOOT, "metre"]),
        (projected("3", nested), ["metre", US_FOOT]),
        (projected("3", r#"AUTHORITY["EPSG","2222"]"#), ["foot", "unknown"]),
        (projected("3", r#"UNIT["cubit",0.45]"#), ["cubit", "unknown"]),
        (format!("BOUNDCRS[SOURCECRS[{axes}],TARGETCRS[{three}]]"), ["foot", "unknown"]),
        (three.to_owned(), ["degree", "metre"]),
        (r#"GEODCRS["Earth",CS[Cartesian,3],LENGTHUNIT["m",1]]"#.to_owned(), ["metre", "unknown"]),
    ] {
        assert_eq!(units(&wkt(&text)), expected, "{text}");
    }
    assert!((wkt(&feet).horizontal_unit().metres().unwrap() - 1200.0 / 3937.0).abs() < 1e-15);
}

#[test]
fn text_that_is_no_system_gives_none() {
    for text in ["", "''", "unknown", "]]", "\"", &"PROJCS[".repeat(100_000)] {
        assert!(CoordinateSystem::from_wkt(text).is_none());
    }
}

#[test]
fn geotiff_units_come_from_their_keys_or_else_from_the_codes() {
    for (keys, expected) in [
        (&[(1024, 1), (3072, 2154)][..], ["metre", "unknown"]),
        (&[(3072, 2263), (4096, 6360)], [US_FOOT, US_FOOT]),
        (&[(3072, 26910), (3076, 9002), (4096, 5703), (4099, 9003)], ["foot", US_FOOT]),
        (&[(1024, 2), (2048, 4326), (3076, 9001), (4099, 9001)], ["degree", "metre"]),
        (&[(2048, 4269)], ["degree", "unknown"]),
        (&[(1024, 2), (2048, 4269), (3072, 26910)], ["metre", "unknown"]),
        (&[(1024, 1), (2048, 4269), (3072, 32767), (4096, 5103)], ["unknown", "unknown"]),
    ] {
        assert_eq!(units(&geotiff(keys)), expected, "{keys:?}");
    }
}

#[test]
fn one_system_is_the_same_however_it_is_said() {
    let compound = r#"COMPOUNDCRS["L93 + IGN69",PROJCRS["L93"],VERTCRS["IGN69"],ID["EPSG",5698]]"#;
    let lambert = [
        wkt(&projected("3", r#"UNIT["metre",1],AUTHORITY["EPSG","2154"]"#)),
        wkt(compound),
        geotiff(&[(3072, 2154), (4096, 5720)]),
    ];
    assert!(lambert.iter().all(|one| lambert.iter().all(|other| one.is_same_as(other))));
    assert_eq!(lambert[1].to_string(), "L93 + IGN69 (EPSG:2154+5720)");
    for keys in [&[(3072, 2263)][..], &[(3072, 2154), (3076, 9002)], &[(3072, 2154), (4096, 5703)]]
    {
        assert!(!lambert[2].is_same_as(&geotiff(keys)), "{keys:?}");
    }

    let site = projected("-75", r#"UNIT["metre",1]"#);
    assert!(wkt(&site).is_same_as(&wkt(&site.replace(',', " ,\r\n\t"))));
    assert!(wkt(&site).is_same_as(&wkt(&projected("-75.0", r#"UNIT["Meter",1.0]"#))));
    assert!(!wkt(&site).is_same_as(&wkt(&projected("-81", r#"UNIT["metre",1]"#))));
    assert!(!wkt(&site).is_same_as(&wkt(&projected("-75", r#"UNIT["foot",0.3048]"#))));
    assert!(!wkt(&site).is_same_as(&lambert[2]));
}
