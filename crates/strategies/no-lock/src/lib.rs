//! locklab strategy: the control.
