//! Profile-guided builds with their gain measured.
