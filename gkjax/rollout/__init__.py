"""Trials in, outcomes out."""
