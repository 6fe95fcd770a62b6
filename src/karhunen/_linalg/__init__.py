"""The numerical core. It never sees a label."""
