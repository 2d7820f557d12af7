//! locklab strategy: one Redis node with a watchdog.
