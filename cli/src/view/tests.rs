//! Frames drawn from constructed Snapshots.
