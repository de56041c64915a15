//! Joins profiles of several runs or hosts.
