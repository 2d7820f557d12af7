//! locklab strategy: a local queue in front of a database lock.
