//! The Workload and Strategy traits, and the gate that every command passes.
