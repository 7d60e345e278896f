"""Runs the two-party proof: commit, freeze, reveal, review, erase."""

#: What a live run's control socket is listed under.
KIND = "live"
