//! What locklab measures, as it is saved.
