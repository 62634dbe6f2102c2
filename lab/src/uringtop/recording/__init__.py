"""From a recording's bytes to columns: `lines`, then `snapshots`, then `columns`."""
