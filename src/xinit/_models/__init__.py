"""Whole models: rules, and the one planner that applies them."""
