"""Attention over packed tokens: one interface, and a back end per kind of device."""
