//! locklab strategy: a version column.
