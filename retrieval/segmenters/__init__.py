"""Ways to cut an image into parts."""
