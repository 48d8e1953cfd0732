"""From files, bytes and arrays to pixels."""
