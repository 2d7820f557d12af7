//! locklab strategy: SELECT ... FOR UPDATE.
