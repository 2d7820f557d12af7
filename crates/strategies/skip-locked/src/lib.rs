//! locklab strategy: FOR UPDATE SKIP LOCKED.
