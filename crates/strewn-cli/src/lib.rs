//! The `strewn` command.
