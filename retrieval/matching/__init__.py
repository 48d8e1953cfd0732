"""Local features: finding one object, a crop's original, shared fragments, and copies."""
