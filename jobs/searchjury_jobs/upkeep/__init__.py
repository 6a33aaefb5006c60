"""Keeping a warehouse for years: compaction, retention and erasure."""
