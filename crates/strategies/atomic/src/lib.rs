//! locklab strategy: one statement.
