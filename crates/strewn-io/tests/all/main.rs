//! One program for all these tests, so that what they share is compiled and linked once.

mod files;
mod las_parts;
mod mutation;
mod parts;
mod systems;
