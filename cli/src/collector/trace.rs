//! The events of a timeline.
