"""Rankings of a query's results by their content and their links."""
