//! locklab strategy: SERIALIZABLE with retry.
