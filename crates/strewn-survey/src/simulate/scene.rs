//! The ground, and the objects that stand on it.

use super::geometry::{Rect, Roof, Shape};
use super::ground::Ground;

// ASPRS codes.
pub(super) const OTHER: u8 = 1;
pub(super) const GROUND: u8 = 2;
pub(super) const VEGETATION: u8 = 5;
pub(super) const BUILDING: u8 = 6;
pub(super) const LOW_NOISE: u8 = 7;
pub(super) const WATER: u8 = 9;
pub(super) const WIRE: u8 = 14;
pub(super) const BRIDGE: u8 = 17;
pub(super) const HIGH_NOISE: u8 = 18;

#[derive(Debug, Clone, Copy)]
pub(super) enum Material {
    /// It stops every pulse, and returns this share of them.
    Solid(f32),
    /// A pulse meets this many leaves in a metre, on average.
    Foliage(f32),
    /// It returns this share of the pulses and stops none, as a fence or a wire does.
    Open(f32),
}

pub(super) const SOLID: Material = Material::Solid(1.0);

#[derive(Debug, Clone, Copy)]
pub(super) struct Object {
    pub(super) shape: Shape,
    pub(super) material: Material,
    pub(super) class: u8,
}

pub(super) struct Scene {
    pub(super) ground: Ground,
    pub(super) objects: Vec<Object>,
}

impl Scene {
    pub(super) fn add(&mut self, shape: Shape, material: Material, class: u8) {
        self.objects.push(Object { shape, material, class });
    }

    /// A box that stands `height` above the ground at its centre.
    pub(super) fn add_box(&mut self, plan: Rect, height: f32, material: Material, class: u8) {
        if self.ground.shows(&plan) {
            let z = self.ground.height(plan.centre);
            let shape = Shape::Prism { plan, base: z - 2.0, top: z + height, roof: Roof::Flat };
            self.add(shape, material, class);
        }
    }

    /// A slab whose top runs straight between the heights at its two ends.
    pub(super) fn add_slab(
        &mut self,
        plan: Rect,
        ends: [f32; 2],
        thickness: f32,
        material: Material,
        class: u8,
    ) {
        let top = ends[0].midpoint(ends[1]);
        let roof = Roof::Tilted([(ends[1] - top) / plan.half[0], 0.0]);
        self.add(Shape::Prism { plan, base: top - thickness, top, roof }, material, class);
    }
}
