//! One program for all these tests, so that what they share is compiled and linked once.

mod attention;
mod coords;
mod points;
mod segment;
mod sphere;
mod strided;
