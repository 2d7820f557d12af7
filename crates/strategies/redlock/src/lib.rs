//! locklab strategy: Redlock as rslock ships it.
