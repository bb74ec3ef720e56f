"""Reads a page from the public web, under limits of size, time and redirects."""

from scrubjay.pages.reading import Page, fetch_page

__all__ = ["Page", "fetch_page"]
