"""Puts the stream on one clock: an inventory of entities, and their readings as arrays of ticks by slots."""
