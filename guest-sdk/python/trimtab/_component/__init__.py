"""Turns a policy into a component. `trimtab build` uses it; a policy never imports it.

componentize-py imports the policy once and takes a snapshot of the interpreter. Each call starts
from that snapshot, with no files, so whatever a call could need is loaded beforehand.
"""
