"""Readers for files as people save them."""
