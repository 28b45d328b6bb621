"""Which field of a record is the id, the time, the longitude and the latitude."""
