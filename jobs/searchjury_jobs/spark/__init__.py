"""The Spark session and the jars that it needs."""
