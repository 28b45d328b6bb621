"""Raw columns, of whatever type the source had, to valid pings and rejects."""
