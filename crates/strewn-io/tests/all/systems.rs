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

#[test]
fn esri_spellings_agree_with_their_own_codes_only() {
    let esri = |datum: &str, meridian: &str, method: &str, parameters: &str, unit: f64| {
        let parameters = parameters.split(' ').map(|pair| {
            let (name, value) = pair.split_once('=').unwrap();
            format!(r#"PARAMETER["{name}",{value}],"#)
        });
        let base = format!(
            r#"GEOGCS["GCS",DATUM["D_{datum}",SPHEROID["S",6378137.0,298.257]],PRIMEM[{meridian}]]"#
        );
        let parameters: String = parameters.collect();
        wkt(&format!(r#"PROJCS["P",{base},PROJECTION["{method}"],{parameters}UNIT["U",{unit}]]"#))
    };
    let greenwich = r#""Greenwich",0"#;
    let utm = "False_Easting=500000 Central_Meridian=-75 Scale_Factor=0.9996";
    let island = "False_Easting=984250 Central_Meridian=-74 Standard_Parallel_1=40.66666667 \
        Standard_Parallel_2=41.03333333 Latitude_Of_Origin=40.16666667";
    let paris = "False_Easting=600000 False_Northing=2200000 Standard_Parallel_1=46.8 \
        Scale_Factor=0.99987742 Latitude_Of_Origin=46.8";
    let nad83 = "North_American_1983";
    let cone = "Lambert_Conformal_Conic";
    let cases = [
        (26918, esri(nad83, greenwich, "Transverse_Mercator", utm, 1.0)),
        (6347, esri("NAD_1983_2011", greenwich, "Transverse_Mercator", utm, 1.0)),
        (32618, esri("WGS_1984", greenwich, "Gauss_Kruger", utm, 1.0)),
        (2263, esri(nad83, greenwich, cone, island, 1200.0 / 3937.0)),
        (27572, esri("NTF", r#""Paris",2.337229167"#, cone, paris, 1.0)),
        (3857, esri("WGS_1984", greenwich, "Mercator_Auxiliary_Sphere", "False_Easting=0", 1.0)),
        (3395, esri("WGS_1984", greenwich, "Mercator", "Standard_Parallel_1=0", 1.0)),
        (
            3031,
            esri("WGS_1984", greenwich, "Stereographic_South_Pole", "Standard_Parallel_1=-71", 1.0),
        ),
    ];
    for (code, system) in &cases {
        for (other, _) in &cases {
            let is_same = system.is_same_as(&CoordinateSystem::from_epsg(*other));
            assert_eq!(is_same, code == other, "{code} and {other}");
        }
    }
    let keys = [(1024, 1), (2048, 4269), (3072, 32767), (3074, 16018), (3076, 9001)];
    assert!(geotiff(&keys).is_same_as(&cases[0].1));
}

#[test]
fn a_code_is_known_again_from_its_wkt_without_the_code() {
    for code in (2000..33_000).step_by(7) {
        let system = CoordinateSystem::from_epsg(code);
        // A compound system's code stands for those of its two parts.
        if *system.horizontal_unit() != Unit::Unknown && system.epsg() == Some(code) {
            let again = wkt(system.to_wkt().rsplit_once("AUTHORITY").unwrap().0);
            assert!(again.epsg().is_none() && again.is_same_as(&system), "{code}");
        }
    }
}

#[test]
fn a_system_tells_when_its_axes_are_not_level_lengths_with_z_up() {
    let sphere = r#"GEOCCS["Earth",DATUM["A",SPHEROID["B",6378137,298.25]],UNIT["metre",1]]"#;
    assert!(wkt(sphere).is_geocentric() && CoordinateSystem::from_epsg(4978).is_geocentric());
    assert!(geotiff(&[(1024, 3)]).is_geocentric() && !wkt(NAD83).is_geocentric());

    let down =
        r#"VERTCS["Sea",VDATUM["Mean_Sea_Level"],PARAMETER["Direction",-1.0],UNIT["Meter",1]]"#;
    assert!(wkt(down).is_depth() && !wkt(&down.replace("-1.0", "1.0")).is_depth());
    assert!(geotiff(&[(3072, 2154), (4096, 5715)]).is_depth());
    assert!(!geotiff(&[(3072, 2154), (4096, 5714)]).is_depth());

    // This is 60 degrees north.
    let scale = CoordinateSystem::from_epsg(3857).mercator_scale(8_399_738.0).unwrap();
    assert!((scale - 2.0).abs() < 1e-6);
    assert!(CoordinateSystem::from_epsg(32618).mercator_scale(4e6).is_none());
}
