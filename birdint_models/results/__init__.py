"""Tables derived from the fits: cell estimates, model comparisons and regional trends."""
