//! The points that a scanner records.

/// Points, in the order in which they were scanned.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scan {
    /// Each point's x, y and z in metres.
    pub positions: Vec<[f64; 3]>,
    /// Its true ASPRS code: 1 other, 2 ground, 5 vegetation of any height, 6 building, 7 and 18
    /// noise, 9 water, 14 wire or 17 bridge.
    pub classes: Vec<u8>,
    /// Its return's number, from 1.
    pub return_numbers: Vec<u8>,
    /// How many returns its pulse had.
    pub return_counts: Vec<u8>,
    /// Its intensity, or zeros if the scanner records none.
    pub intensities: Vec<u16>,
}

impl Scan {
    pub(super) fn push(&mut self, position: [f32; 3], class: u8, returns: [u8; 2], intensity: f32) {
        self.positions.push(position.map(f64::from));
        self.classes.push(class);
        self.return_numbers.push(returns[0]);
        self.return_counts.push(returns[1]);
        self.intensities.push(intensity as u16);
    }
}
