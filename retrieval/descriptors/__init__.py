"""What is computed from a picture and stored: each module is one descriptor's formula."""
