//! Turns saved results into REPORT.md and its charts.
