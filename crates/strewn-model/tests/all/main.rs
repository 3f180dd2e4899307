//! One program for all these tests, so that what they share is compiled and linked once.

mod files;
mod networks;
mod operations;
mod pieces;
