"""How tables are introduced to a reader."""
