"""Self-contained HTML pages. Python writes all that is seen; the script only answers the reader."""
