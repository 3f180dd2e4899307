"""The CPU back end, which allocates outputs and calls Rust."""
