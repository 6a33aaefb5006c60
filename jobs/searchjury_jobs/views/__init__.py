"""What reads a published night. Nothing here needs a JVM."""
