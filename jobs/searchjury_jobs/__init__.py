"""The Spark jobs, the warehouse and the command line."""
