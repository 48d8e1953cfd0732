"""Groups of copies, and which of their files can be deleted."""
