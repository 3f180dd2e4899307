//! Random numbers, and random functions of a place.

use std::f32::consts::TAU;

pub(super) struct Random(fastrand::Rng);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// From 0 to below 1.
    pub(super) fn unit(&mut self) -> f32 {
        self.0.f32()
    }

    pub(super) fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.unit()
    }

    /// Each order of magnitude is as likely as any other.
    pub(super) fn log_between(&mut self, low: f32, high: f32) -> f32 {
        low * (high / low).powf(self.unit())
    }

    /// Within `limit` of zero.
    pub(super) fn within(&mut self, limit: f32) -> f32 {
        self.between(-limit, limit)
    }

    /// Nearly a standard normal value, at a fraction of its cost.
    pub(super) fn normal(&mut self) -> f32 {
        let bits = self.0.u64(..);
        let sum: u32 = (0..4).map(|part| u32::from((bits >> (16 * part)) as u16)).sum();
        (sum as f32 / 65_535.0 - 2.0) * 3f32.sqrt()
    }

    pub(super) fn exponential(&mut self) -> f32 {
        -(1.0 - self.unit()).ln()
    }

    pub(super) fn chance(&mut self, probability: f32) -> bool {
        self.unit() < probability
    }

    /// A whole number whose mean is `mean`.
    pub(super) fn count(&mut self, mean: f32) -> usize {
        (mean + self.unit()) as usize
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    pub(super) fn direction(&mut self) -> [f32; 2] {
        let (sine, cosine) = self.between(0.0, TAU).sin_cos();
        [cosine, sine]
    }

    /// A place in the square from the origin to `side`.
    pub(super) fn place(&mut self, side: f32) -> [f32; 2] {
        [self.between(0.0, side), self.between(0.0, side)]
    }

    /// Noise with features about `wavelength` wide.
    pub(super) fn noise(&mut self, wavelength: f32) -> Noise {
        let axis = self.direction().map(|part| part / wavelength);
        Noise { axis, shift: self.place(100.0), seed: self.0.u32(..) }
    }

    /// Noise that has the `amplitude` at the `wavelength`, and `gain` times as much at each half of
    /// it, down to `finest`.
    pub(super) fn fractal(
        &mut self,
        wavelength: f32,
        amplitude: f32,
        gain: f32,
        finest: f32,
    ) -> Fractal {
        let octaves = (wavelength / finest).log2().max(0.0) as i32;
        let octave = |n| (self.noise(wavelength * 0.5f32.powi(n)), amplitude * gain.powi(n));
        Fractal((0..=octaves).map(octave).collect())
    }
}

/// Smooth value noise from -1 to 1, on a turned lattice.
pub(super) struct Noise {
    axis: [f32; 2],
    shift: [f32; 2],
    seed: u32,
}

impl Noise {
    #[inline]
    pub(super) fn at(&self, [x, y]: [f32; 2]) -> f32 {
        // Positive coordinates round down by a cast, which is quicker than `floor`.
        const AHEAD: f32 = 4096.0;
        let u = x * self.axis[0] + y * self.axis[1] + self.shift[0] + AHEAD;
        let v = y * self.axis[0] - x * self.axis[1] + self.shift[1] + AHEAD;
        let corner = |du: u32, dv: u32| {
            let key = (u as u32 + du).wrapping_mul(0x9E37_79B1)
                ^ (v as u32 + dv).wrapping_mul(0x85EB_CA77)
                ^ self.seed;
            let mixed = (key ^ key >> 15).wrapping_mul(0x2C1B_3C6D);
            (mixed ^ mixed >> 13).wrapping_mul(0x297A_2D39) as i32 as f32 / i32::MAX as f32
        };
        let [s, t] = [u, v].map(|along| smoothstep(along - along as u32 as f32));
        mix(mix(corner(0, 0), corner(1, 0), s), mix(corner(0, 1), corner(1, 1), s), t)
    }
}

pub(super) struct Fractal(Vec<(Noise, f32)>);

impl Fractal {
    pub(super) fn at(&self, place: [f32; 2]) -> f32 {
        self.0.iter().map(|(noise, amplitude)| noise.at(place) * amplitude).sum()
    }

    /// With sharp crests where each octave is zero.
    pub(super) fn ridged(&self, place: [f32; 2]) -> f32 {
        let ridge = |noise: &Noise| 0.6 - 1.6 * noise.at(place).abs();
        self.0.iter().map(|(noise, amplitude)| ridge(noise) * amplitude).sum()
    }
}

/// Rises from 0 to 1 as `t` does, with level ends.
#[inline]
pub(super) fn smoothstep(t: f32) -> f32 {
    let t = t.clamp(0.0, 1.0);
    t * t * (3.0 - 2.0 * t)
}

#[inline]
pub(super) fn mix(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}
