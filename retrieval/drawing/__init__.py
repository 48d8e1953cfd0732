"""The pictures that nearpix draws."""
