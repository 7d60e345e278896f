"""The two-party proof: commit, freeze, reveal, review, erase."""
