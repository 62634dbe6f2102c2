//! The drilldown.
