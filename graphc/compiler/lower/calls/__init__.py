"""Calls of graphs, and the instances that they share."""
