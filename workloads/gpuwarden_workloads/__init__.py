"""Labelled GPU workloads, and a server that starts them on request."""
