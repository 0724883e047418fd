"""A PostgreSQL database, as a resource."""
