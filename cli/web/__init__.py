"""The local web page, and the JSON API beneath it."""
