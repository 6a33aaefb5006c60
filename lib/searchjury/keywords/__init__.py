"""Related keywords by association rules, with thresholds chosen on the ROC convex hull."""
