//! The built-in workloads and the loader of workload files.
