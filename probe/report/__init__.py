"""What a run says to its operator: the summary, the private report, and the fixes in it."""
