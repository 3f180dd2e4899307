//! Writes a system as WKT 1, which LAS 1.4 asks for.

use super::definition::{Datum, Definition, Quantity};
use super::epsg;
use super::part::Part;
use super::unit::Unit;

/// `KEYWORD["name",...]`, with its EPSG code last.
fn node(keyword: &str, name: &str, contents: &[String], code: Option<u32>) -> String {
    let name = name.replace(|letter: char| letter == '"' || letter.is_control(), " ");
    let mut all = vec![format!("\"{}\"", if name.is_empty() { "unknown" } else { &name })];
    all.extend(contents.iter().filter(|item| !item.is_empty()).cloned());
    all.extend(code.map(|code| format!("AUTHORITY[\"EPSG\",\"{code}\"]")));
    format!("{keyword}[{}]", all.join(","))
}

fn unit(unit: &Unit) -> String {
    match unit {
        Unit::Degrees => node("UNIT", "degree", &["0.0174532925199433".into()], None),
        Unit::Length { name, metres } => {
            node("UNIT", name, &[metres.to_string()], epsg::unit_code(*metres))
        }
        Unit::Unknown => String::new(),
    }
}

fn datum(datum: &Datum) -> String {
    let shape = [datum.radius, datum.inverse_flattening].map(|number| number.to_string());
    let ellipsoid = node("SPHEROID", &datum.ellipsoid, &shape, None);
    let meridian = if datum.meridian == 0.0 { "Greenwich" } else { "" };
    let meridian = node("PRIMEM", meridian, &[datum.meridian.to_string()], None);
    // PROJ compares datums by name, and does not know ESRI's without their prefix.
    let name = datum.code.and_then(epsg::datum).map_or(datum.name.clone(), |known| known.name);
    format!("{},{meridian}", node("DATUM", &name, &[ellipsoid], datum.code))
}

/// The name and the code of a part, or none of EPSG's if the file changed its unit.
fn identity<'a>(part: &'a Part, name: &'a str, known: fn(u32) -> Part) -> (&'a str, Option<u32>) {
    let code = part.code.filter(|&code| known(code).unit.agrees_with(&part.unit));
    (if code == part.code && !part.name.is_empty() { &part.name } else { name }, code)
}

fn horizontal(name: &str, part: &Part) -> String {
    let (name, code) = identity(part, name, epsg::horizontal);
    let own_unit = unit(&part.unit);
    let Some(Definition { datum: own_datum, projection }) =
        part.definition.as_ref().filter(|definition| definition.datum.radius > 0.0)
    else {
        let datum = node("LOCAL_DATUM", "", &["32767".into()], None);
        return node("LOCAL_CS", name, &[datum, own_unit], code);
    };
    let geographic = [datum(own_datum), unit(&Unit::Degrees)];
    let Some(projection) = projection else {
        if part.is_geocentric {
            return node("GEOCCS", name, &[datum(own_datum), own_unit], code);
        }
        return node("GEOGCS", name, &geographic, code);
    };
    let mut contents = vec![node("GEOGCS", &own_datum.name, &geographic, None)];
    contents.push(node("PROJECTION", &projection.method, &[], None));
    for (name, value) in &projection.parameters {
        let size = part.unit.metres().filter(|_| Quantity::of(name) == Quantity::Length);
        contents.push(node("PARAMETER", name, &[(value / size.unwrap_or(1.0)).to_string()], None));
    }
    contents.push(own_unit);
    // Without axes, WKT 1 means the variants that face north and east.
    if ["Krovak", "Krovak_Modified"].contains(&projection.method.as_str()) {
        contents.push(r#"AXIS["Southing",SOUTH],AXIS["Westing",WEST]"#.into());
    }
    node("PROJCS", name, &contents, code)
}

fn vertical(part: &Part, horizontal_unit: &Unit) -> String {
    const ORTHOMETRIC: &str = "2005";
    let datum = part.definition.as_ref().map(|own| own.datum.clone()).unwrap_or_default();
    let (name, code) = identity(part, &datum.name, epsg::vertical);
    let length = horizontal_unit.metres().map(|_| horizontal_unit.clone());
    let contents = [
        node("VERT_DATUM", &datum.name, &[ORTHOMETRIC.into()], datum.code),
        unit(&part.unit.clone().or(length.unwrap_or(epsg::length("metre", 1.0)))),
        if part.is_depth { r#"AXIS["Depth",DOWN]"# } else { r#"AXIS["Up",UP]"# }.into(),
    ];
    node("VERT_CS", name, &contents, code)
}

pub(super) fn write(name: &str, across: &Part, up: &Part) -> String {
    let plane = horizontal(name, across);
    let adds_unit = up.unit != Unit::Unknown && up.unit != across.unit;
    if !(up.is_identified() || up.is_depth || adds_unit) {
        return plane;
    }
    let joined = format!("{} + {}", across.name, up.name);
    let name = if name.is_empty() { joined.trim_matches([' ', '+']) } else { name };
    node("COMPD_CS", name, &[plane, vertical(up, &across.unit)], None)
}
