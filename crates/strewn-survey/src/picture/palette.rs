//! The colours of classes, in every picture and report.

use std::f64::consts::TAU;

use strewn_model::Class;

/// Red, green and blue.
pub type Colour = [u8; 3];

/// Of a code that no class lists.
const UNLISTED: Colour = [170; 3];
const CUSTOMARY: [(&str, Colour); 10] = [
    ("ground", [200, 182, 142]),
    ("vegetation", [63, 143, 74]),
    ("low vegetation", [164, 204, 110]),
    ("medium vegetation", [110, 176, 88]),
    ("high vegetation", [63, 143, 74]),
    ("building", [209, 73, 91]),
    ("water", [61, 126, 196]),
    ("low noise", [142, 68, 173]),
    ("high noise", [230, 90, 200]),
    ("other", [128, 134, 148]),
];

/// The customary colour of a class with a usual name. Otherwise its place among the classes picks
/// one of well separated hues.
pub fn class_colour(place: usize, name: &str) -> Colour {
    const GOLDEN_ANGLE: f64 = 2.399_963;
    let name = name.to_lowercase().replace(['_', '-'], " ");
    if let Some((_, colour)) = CUSTOMARY.iter().find(|row| row.0 == name) {
        return *colour;
    }
    let hue = 4.0 + place as f64 * GOLDEN_ANGLE;
    let level = [150.0, 110.0, 175.0][place / 3 % 3];
    [0.0, 1.0, 2.0].map(|phase| (level + 80.0 * (hue - phase * TAU / 3.0).cos()) as u8)
}

/// The colour of each code from 0 to 65,535.
pub fn code_colours(classes: &[Class]) -> Vec<Colour> {
    let mut colours = vec![UNLISTED; usize::from(u16::MAX) + 1];
    for (place, class) in classes.iter().enumerate().rev() {
        let colour = class_colour(place, &class.name);
        class.codes().for_each(|code| colours[usize::from(code)] = colour);
    }
    colours
}
