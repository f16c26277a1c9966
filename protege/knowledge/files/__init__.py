"""Adds files to the knowledge base, for the command line and for uploads.

`folders` finds the files, `reading` turns each into a `Document`, and `importing` stores it.
"""
