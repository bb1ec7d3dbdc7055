"""Versions made by tokenising another."""
