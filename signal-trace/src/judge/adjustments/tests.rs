//! Each row has a case that fires it, and one that just misses it.
