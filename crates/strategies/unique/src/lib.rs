//! locklab strategy: a unique constraint.
